"""Random cases of every op, with PyTorch's answers in FP64. test_against_pytorch.py runs them."""
