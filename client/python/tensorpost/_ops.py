"""Every op as a method. An attribute left at None keeps the server's default.

`make docs` writes this file from the ops' declarations, with scripts/python_ops.py.
"""

# fmt: off
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._op_base import One, OpBase, Several, alias
from ._types import Datatype, Integers, Numbers, Options, TensorLike

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Ops(OpBase[One, Several]):
    def abs(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """The absolute value of each element."""
        return self._one("Abs", [x], {}, options)

    def acos(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The inverse cosine of each element."""
        return self._one("Acos", [input], {}, options)

    def acosh(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The inverse hyperbolic cosine of each element."""
        return self._one("Acosh", [input], {}, options)

    def adagrad(
        self, r: TensorLike, t: TensorLike, *inputs: TensorLike, decay_factor: float | None = None,
        epsilon: float | None = None, norm_coefficient: float | None = None,
        **options: Unpack[Options],
    ) -> Several:
        """One step of gradient descent, scaled by the sum of squared gradients so far."""
        attributes = {
            "decay_factor": decay_factor, "epsilon": epsilon, "norm_coefficient": norm_coefficient,
        }
        return self._several("Adagrad", [r, t, *inputs], attributes, options)

    def adam(
        self, r: TensorLike, t: TensorLike, *inputs: TensorLike, alpha: float | None = None,
        beta: float | None = None, epsilon: float | None = None,
        norm_coefficient: float | None = None, norm_coefficient_post: float | None = None,
        **options: Unpack[Options],
    ) -> Several:
        """One step of gradient descent by running means of the gradient and its square."""
        attributes = {
            "alpha": alpha, "beta": beta, "epsilon": epsilon, "norm_coefficient": norm_coefficient,
            "norm_coefficient_post": norm_coefficient_post,
        }
        return self._several("Adam", [r, t, *inputs], attributes, options)

    def adaptive_average_pool(
        self, x: TensorLike, *, output_shape: Integers | None = None,
        channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Means over 1 to 3 spatial axes, of windows chosen to give `output_shape`."""
        attributes = {"output_shape": output_shape, "channels_last": channels_last}
        return self._one("AdaptiveAveragePool", [x], attributes, options)

    adaptive_avg_pool = alias(adaptive_average_pool, "adaptive_avg_pool")
    adaptive_avg_pool1d = alias(adaptive_average_pool, "adaptive_avg_pool1d")
    adaptive_avg_pool2d = alias(adaptive_average_pool, "adaptive_avg_pool2d")
    adaptive_avg_pool3d = alias(adaptive_average_pool, "adaptive_avg_pool3d")

    def adaptive_max_pool(
        self, x: TensorLike, *, output_shape: Integers | None = None,
        channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The largest values over 1 to 3 spatial axes, of windows chosen to give `output_shape`,
        and optionally their flat indices in X. Outputs: Y, Indices."""
        attributes = {"output_shape": output_shape, "channels_last": channels_last}
        return self._one("AdaptiveMaxPool", [x], attributes, options)

    adaptive_max_pool1d = alias(adaptive_max_pool, "adaptive_max_pool1d")
    adaptive_max_pool2d = alias(adaptive_max_pool, "adaptive_max_pool2d")
    adaptive_max_pool3d = alias(adaptive_max_pool, "adaptive_max_pool3d")

    def add(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Adds two tensors, with broadcasting."""
        return self._one("Add", [a, b], {}, options)

    def affine_grid(
        self, theta: TensorLike, size: TensorLike, *, align_corners: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The grid with which GridSample applies each affine matrix in `theta`."""
        return self._one("AffineGrid", [theta, size], {"align_corners": align_corners}, options)

    def and_(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where both A and B are true, with broadcasting."""
        return self._one("And", [a, b], {}, options)

    logical_and = alias(and_, "logical_and")

    def argmax(
        self, data: TensorLike, *, axis: int | None = None, keepdims: bool | int | None = None,
        select_last_index: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The index of the largest element along an axis."""
        attributes = {"axis": axis, "keepdims": keepdims, "select_last_index": select_last_index}
        return self._one("ArgMax", [data], attributes, options)

    def argmin(
        self, data: TensorLike, *, axis: int | None = None, keepdims: bool | int | None = None,
        select_last_index: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The index of the smallest element along an axis."""
        attributes = {"axis": axis, "keepdims": keepdims, "select_last_index": select_last_index}
        return self._one("ArgMin", [data], attributes, options)

    def asin(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The inverse sine of each element."""
        return self._one("Asin", [input], {}, options)

    def asinh(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The inverse hyperbolic sine of each element."""
        return self._one("Asinh", [input], {}, options)

    def atan(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The inverse tangent of each element."""
        return self._one("Atan", [input], {}, options)

    def atanh(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The inverse hyperbolic tangent of each element."""
        return self._one("Atanh", [input], {}, options)

    def attention(
        self, q: TensorLike, k: TensorLike, v: TensorLike, attn_mask: TensorLike | None = None,
        past_key: TensorLike | None = None, past_value: TensorLike | None = None,
        nonpad_kv_seqlen: TensorLike | None = None, *, is_causal: bool | int | None = None,
        kv_num_heads: int | None = None, q_num_heads: int | None = None,
        qk_matmul_output_mode: int | None = None, scale: float | None = None,
        softcap: float | None = None, softmax_precision: Datatype | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Scaled dot-product attention, with masks, grouped heads and a cache of keys and values; a
        query that sees no key gives zeros. Outputs: Y, present_key, present_value,
        qk_matmul_output."""
        attributes = {
            "is_causal": is_causal, "kv_num_heads": kv_num_heads, "q_num_heads": q_num_heads,
            "qk_matmul_output_mode": qk_matmul_output_mode, "scale": scale, "softcap": softcap,
            "softmax_precision": softmax_precision,
        }
        return self._one(
            "Attention", [q, k, v, attn_mask, past_key, past_value, nonpad_kv_seqlen], attributes,
            options,
        )

    scaled_dot_product_attention = alias(attention, "scaled_dot_product_attention")
    sdpa = alias(attention, "sdpa")

    def average_pool(
        self, x: TensorLike, *, kernel_shape: Integers | None = None,
        strides: Integers | None = None, ceil_mode: bool | int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, count_include_pad: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The mean of each window over 1 to 3 spatial axes."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "ceil_mode": ceil_mode,
            "auto_pad": auto_pad, "dilations": dilations, "pads": pads,
            "channels_last": channels_last, "count_include_pad": count_include_pad,
        }
        return self._one("AveragePool", [x], attributes, options)

    avg_pool = alias(average_pool, "avg_pool")
    avg_pool1d = alias(average_pool, "avg_pool1d")
    avg_pool2d = alias(average_pool, "avg_pool2d")
    avg_pool3d = alias(average_pool, "avg_pool3d")

    def batch_normalization(
        self, x: TensorLike, scale: TensorLike | None = None, b: TensorLike | None = None,
        input_mean: TensorLike | None = None, input_var: TensorLike | None = None, *,
        epsilon: float | None = None, momentum: float | None = None,
        training_mode: bool | int | None = None, channels_last: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Standardises each channel by a given mean and variance, or in training mode by the
        batch's own, then scales and shifts. Unlike PyTorch's, `momentum` is the share of a running
        statistic that is kept, and the running variance is biased. Outputs: Y, running_mean,
        running_var."""
        attributes = {
            "epsilon": epsilon, "momentum": momentum, "training_mode": training_mode,
            "channels_last": channels_last,
        }
        return self._one(
            "BatchNormalization", [x, scale, b, input_mean, input_var], attributes, options,
        )

    batch_norm = alias(batch_normalization, "batch_norm")

    def bernoulli(
        self, input: TensorLike, *, dtype: Datatype | None = None, seed: float | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Draws 1 with each element's probability, and else 0."""
        return self._one("Bernoulli", [input], {"dtype": dtype, "seed": seed}, options)

    def bitcast(
        self, input: TensorLike, *, to: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """Reads the bits of each element as another datatype of the same width."""
        return self._one("BitCast", [input], {"to": to}, options)

    def bit_shift(
        self, x: TensorLike, y: TensorLike, *, direction: Literal["LEFT", "RIGHT"],
        **options: Unpack[Options],
    ) -> One:
        """Moves the bits of X by Y places, with broadcasting."""
        return self._one("BitShift", [x, y], {"direction": direction}, options)

    def bitwise_and(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """The bits that are set in both A and B, with broadcasting."""
        return self._one("BitwiseAnd", [a, b], {}, options)

    def bitwise_not(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Flips every bit."""
        return self._one("BitwiseNot", [x], {}, options)

    def bitwise_or(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """The bits that are set in A or B, with broadcasting."""
        return self._one("BitwiseOr", [a, b], {}, options)

    def bitwise_xor(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """The bits that are set in exactly one of A and B, with broadcasting."""
        return self._one("BitwiseXor", [a, b], {}, options)

    def blackman_window(
        self, size: TensorLike, *, periodic: bool | int | None = None,
        output_datatype: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """The Blackman window of a given size, periodic or symmetric."""
        return self._one(
            "BlackmanWindow", [size], {"periodic": periodic, "output_datatype": output_datatype},
            options,
        )

    def cast(
        self, input: TensorLike, *, to: Datatype | None = None, saturate: bool | int | None = None,
        round_mode: Literal["up", "down", "nearest"] | None = None, **options: Unpack[Options],
    ) -> One:
        """Converts each element to another datatype."""
        return self._one(
            "Cast", [input], {"to": to, "saturate": saturate, "round_mode": round_mode}, options,
        )

    def cast_like(
        self, input: TensorLike, target_type: TensorLike, *, saturate: bool | int | None = None,
        round_mode: Literal["up", "down", "nearest"] | None = None, **options: Unpack[Options],
    ) -> One:
        """Converts each element to the datatype of another tensor."""
        return self._one(
            "CastLike", [input, target_type], {"saturate": saturate, "round_mode": round_mode},
            options,
        )

    type_as = alias(cast_like, "type_as")

    def causal_conv_with_state(
        self, input: TensorLike, weight: TensorLike, bias: TensorLike | None = None,
        past_state: TensorLike | None = None, *,
        activation: Literal["none", "silu", "swish"] | None = None, **options: Unpack[Options],
    ) -> Several:
        """Convolves each channel over present and past positions, and keeps the last for the next
        call. Outputs: output, present_state."""
        return self._several(
            "CausalConvWithState", [input, weight, bias, past_state], {"activation": activation},
            options,
        )

    def ceil(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Rounds each element up."""
        return self._one("Ceil", [x], {}, options)

    def celu(self, x: TensorLike, *, alpha: float | None = None, **options: Unpack[Options]) -> One:
        """Elu with a continuous slope: alpha * (exp(x / alpha) - 1) below zero, else x."""
        return self._one("Celu", [x], {"alpha": alpha}, options)

    def center_crop_pad(
        self, input_data: TensorLike, shape: TensorLike, *, axes: Integers | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Crops, or pads with zeros, evenly on both sides to reach `shape`."""
        return self._one("CenterCropPad", [input_data, shape], {"axes": axes}, options)

    def circuit(
        self, angles: TensorLike | None = None, initial_state: TensorLike | None = None, *,
        qasm: str, shots: int | None = None, seed: int | None = None,
        observables: Sequence[str] | None = None,
        qubit_order: Literal["little", "big"] | None = None, datatype: Datatype | None = None,
        **options: Unpack[Options],
    ) -> Several:
        """Simulates a quantum circuit in OpenQASM 2 or 3, for its state, expectations or counts.
        Outputs: state, probabilities, expectations, samples, outcomes, counts."""
        attributes = {
            "qasm": qasm, "shots": shots, "seed": seed, "observables": observables,
            "qubit_order": qubit_order, "datatype": datatype,
        }
        return self._several("Circuit", [angles, initial_state], attributes, options)

    def clip(
        self, input: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Limits each element to the range from min to max."""
        return self._one("Clip", [input, min, max], {}, options)

    clamp = alias(clip, "clamp")

    def col2im(
        self, input: TensorLike, image_shape: TensorLike, block_shape: TensorLike, *,
        dilations: Integers | None = None, pads: Integers | None = None,
        strides: Integers | None = None, **options: Unpack[Options],
    ) -> One:
        """Sums sliding blocks, given as columns, into an image."""
        return self._one(
            "Col2Im", [input, image_shape, block_shape],
            {"dilations": dilations, "pads": pads, "strides": strides}, options,
        )

    fold = alias(col2im, "fold")

    def compress(
        self, input: TensorLike, condition: TensorLike, *, axis: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Keeps the slices along an axis, or else the elements, where a condition holds."""
        return self._one("Compress", [input, condition], {"axis": axis}, options)

    def concat(
        self, *inputs: TensorLike, axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """Joins tensors along an axis."""
        return self._one("Concat", [*inputs], {"axis": axis}, options)

    cat = alias(concat, "cat")
    concatenate = alias(concat, "concatenate")

    def constant(
        self, *, value: Numbers | Mapping[str, Any] | None = None, value_float: float | None = None,
        value_floats: Numbers | None = None, value_int: int | None = None,
        value_ints: Integers | None = None, **options: Unpack[Options],
    ) -> One:
        """Gives the tensor, number or list that its one attribute holds."""
        attributes = {
            "value": value, "value_float": value_float, "value_floats": value_floats,
            "value_int": value_int, "value_ints": value_ints,
        }
        return self._one("Constant", [], attributes, options)

    def constant_of_shape(
        self, input: TensorLike, *, value: Numbers | Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Fills a tensor of the given shape with `value`, which is an FP32 zero by default."""
        return self._one("ConstantOfShape", [input], {"value": value}, options)

    full = alias(constant_of_shape, "full")

    def conv(
        self, x: TensorLike, w: TensorLike, b: TensorLike | None = None, *,
        kernel_shape: Integers | None = None, strides: Integers | None = None,
        group: int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Slides the filters W over 1 to 3 spatial axes of X, and adds the bias B."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "group": group, "auto_pad": auto_pad,
            "dilations": dilations, "pads": pads, "channels_last": channels_last,
        }
        return self._one("Conv", [x, w, b], attributes, options)

    conv1d = alias(conv, "conv1d")
    conv2d = alias(conv, "conv2d")
    conv3d = alias(conv, "conv3d")
    convolution = alias(conv, "convolution")

    def conv_integer(
        self, x: TensorLike, w: TensorLike, x_zero_point: TensorLike | None = None,
        w_zero_point: TensorLike | None = None, *, kernel_shape: Integers | None = None,
        strides: Integers | None = None, group: int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Convolves bytes, less their zero points, with exact sums in INT32."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "group": group, "auto_pad": auto_pad,
            "dilations": dilations, "pads": pads, "channels_last": channels_last,
        }
        return self._one("ConvInteger", [x, w, x_zero_point, w_zero_point], attributes, options)

    def conv_transpose(
        self, x: TensorLike, w: TensorLike, b: TensorLike | None = None, *,
        kernel_shape: Integers | None = None, strides: Integers | None = None,
        group: int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, output_padding: Integers | None = None,
        output_shape: Integers | None = None, **options: Unpack[Options],
    ) -> One:
        """Spreads each position of X over a window of Y by the filters W, and adds the bias B."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "group": group, "auto_pad": auto_pad,
            "dilations": dilations, "pads": pads, "channels_last": channels_last,
            "output_padding": output_padding, "output_shape": output_shape,
        }
        return self._one("ConvTranspose", [x, w, b], attributes, options)

    conv_transpose1d = alias(conv_transpose, "conv_transpose1d")
    conv_transpose2d = alias(conv_transpose, "conv_transpose2d")
    conv_transpose3d = alias(conv_transpose, "conv_transpose3d")
    deconvolution = alias(conv_transpose, "deconvolution")

    def cos(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The cosine of each element."""
        return self._one("Cos", [input], {}, options)

    def cosh(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The hyperbolic cosine of each element."""
        return self._one("Cosh", [input], {}, options)

    def cumprod(
        self, x: TensorLike, axis: TensorLike, *, exclusive: bool | int | None = None,
        reverse: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The running product along an axis."""
        return self._one(
            "CumProd", [x, axis], {"exclusive": exclusive, "reverse": reverse}, options,
        )

    def cumsum(
        self, x: TensorLike, axis: TensorLike, *, exclusive: bool | int | None = None,
        reverse: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The running sum along an axis."""
        return self._one("CumSum", [x, axis], {"exclusive": exclusive, "reverse": reverse}, options)

    def dft(
        self, input: TensorLike, dft_length: TensorLike | None = None,
        axis: TensorLike | None = None, *, inverse: bool | int | None = None,
        onesided: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The discrete Fourier transform along an axis, or its inverse."""
        return self._one(
            "DFT", [input, dft_length, axis], {"inverse": inverse, "onesided": onesided}, options,
        )

    def decision_tree_fit(
        self, x: TensorLike, y: TensorLike, *, task: Literal["classification", "regression"],
        max_depth: int | None = None,
        max_features: float | Literal["auto", "sqrt", "log2", "all"] | None = None,
        min_samples_leaf: int | None = None, min_samples_split: int | None = None,
        random_state: int | None = None, **options: Unpack[Options],
    ) -> Several:
        """Fits a decision tree, for classes or for regression. Outputs: forest,
        feature_importances."""
        attributes = {
            "task": task, "max_depth": max_depth, "max_features": max_features,
            "min_samples_leaf": min_samples_leaf, "min_samples_split": min_samples_split,
            "random_state": random_state,
        }
        return self._several("DecisionTreeFit", [x, y], attributes, options)

    def deform_conv(
        self, x: TensorLike, w: TensorLike, offset: TensorLike, b: TensorLike | None = None,
        mask: TensorLike | None = None, *, dilations: Integers | None = None,
        pads: Integers | None = None, strides: Integers | None = None, group: int | None = None,
        kernel_shape: Integers | None = None, offset_group: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """A convolution whose taps are moved by `offset`, and weighted by `mask`."""
        attributes = {
            "dilations": dilations, "pads": pads, "strides": strides, "group": group,
            "kernel_shape": kernel_shape, "offset_group": offset_group,
        }
        return self._one("DeformConv", [x, w, offset, b, mask], attributes, options)

    def depth_to_space(
        self, input: TensorLike, *, blocksize: int, mode: Literal["DCR", "CRD"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Moves channels into square blocks of pixels; the mode CRD is a pixel shuffle."""
        return self._one("DepthToSpace", [input], {"blocksize": blocksize, "mode": mode}, options)

    def dequantize_linear(
        self, x: TensorLike, x_scale: TensorLike, x_zero_point: TensorLike | None = None, *,
        axis: int | None = None, block_size: int | None = None,
        output_dtype: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """Subtracts the zero point and multiplies by x_scale, by tensor, axis or block."""
        attributes = {"axis": axis, "block_size": block_size, "output_dtype": output_dtype}
        return self._one("DequantizeLinear", [x, x_scale, x_zero_point], attributes, options)

    def det(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """The determinant of each square matrix."""
        return self._one("Det", [x], {}, options)

    def div(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Divides A by B, with broadcasting; integers truncate towards zero."""
        return self._one("Div", [a, b], {}, options)

    def dropout(
        self, data: TensorLike, ratio: TensorLike | None = None,
        training_mode: TensorLike | None = None, *, seed: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """In training mode, zeroes a random share of the elements and scales the rest up to keep
        the mean. Otherwise returns its input. Outputs: output, mask."""
        return self._one("Dropout", [data, ratio, training_mode], {"seed": seed}, options)

    def dynamic_quantize_linear(self, x: TensorLike, **options: Unpack[Options]) -> Several:
        """Quantises to UINT8 with the scale and zero point that span x and 0. Outputs: y, y_scale,
        y_zero_point."""
        return self._several("DynamicQuantizeLinear", [x], {}, options)

    def einsum(self, *inputs: TensorLike, equation: str, **options: Unpack[Options]) -> One:
        """Sums of products in Einstein's notation, contracted in a searched order."""
        return self._one("Einsum", [*inputs], {"equation": equation}, options)

    def elu(self, x: TensorLike, *, alpha: float | None = None, **options: Unpack[Options]) -> One:
        """The exponential linear unit: alpha * (exp(x) - 1) below zero, else x."""
        return self._one("Elu", [x], {"alpha": alpha}, options)

    def equal(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where A equals B, with broadcasting."""
        return self._one("Equal", [a, b], {}, options)

    eq = alias(equal, "eq")

    def erf(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The error function of each element."""
        return self._one("Erf", [input], {}, options)

    def exp(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The exponential of each element."""
        return self._one("Exp", [input], {}, options)

    def expand(self, input: TensorLike, shape: TensorLike, **options: Unpack[Options]) -> One:
        """Repeats a tensor along the axes in which it broadcasts against `shape`."""
        return self._one("Expand", [input, shape], {}, options)

    def eye_like(
        self, input: TensorLike, *, dtype: Datatype | None = None, k: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Ones on diagonal `k` and zeros elsewhere, in the input's shape and, unless `dtype` is
        given, its type."""
        return self._one("EyeLike", [input], {"dtype": dtype, "k": k}, options)

    def flatten(
        self, input: TensorLike, *, axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """Makes a matrix whose rows are the axes before `axis` and columns the rest."""
        return self._one("Flatten", [input], {"axis": axis}, options)

    def floor(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Rounds each element down."""
        return self._one("Floor", [x], {}, options)

    def forest_predict(self, x: TensorLike, forest: TensorLike, **options: Unpack[Options]) -> One:
        """Predicts with a fitted decision tree or random forest. Outputs: y, probabilities,
        classes."""
        return self._one("ForestPredict", [x, forest], {}, options)

    def gru(
        self, x: TensorLike, w: TensorLike, r: TensorLike, b: TensorLike | None = None,
        sequence_lens: TensorLike | None = None, initial_h: TensorLike | None = None, *,
        hidden_size: int | None = None,
        direction: Literal["forward", "reverse", "bidirectional"] | None = None,
        layout: bool | int | None = None, clip: float | None = None,
        activations: Sequence[str] | None = None, activation_alpha: Numbers | None = None,
        activation_beta: Numbers | None = None,
        gate_order: Literal["onnx", "pytorch"] | None = None,
        linear_before_reset: bool | int | None = None, **options: Unpack[Options],
    ) -> Several:
        """A layer of gated recurrent units, run over a batch of sequences. Outputs: Y, Y_h."""
        attributes = {
            "hidden_size": hidden_size, "direction": direction, "layout": layout, "clip": clip,
            "activations": activations, "activation_alpha": activation_alpha,
            "activation_beta": activation_beta, "gate_order": gate_order,
            "linear_before_reset": linear_before_reset,
        }
        return self._several("GRU", [x, w, r, b, sequence_lens, initial_h], attributes, options)

    def gather(
        self, data: TensorLike, indices: TensorLike, *, axis: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Picks entries along an axis by index, as an embedding picks rows."""
        return self._one("Gather", [data, indices], {"axis": axis}, options)

    def gather_elements(
        self, data: TensorLike, indices: TensorLike, *, axis: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Picks an element along an axis for each index, as torch.gather does."""
        return self._one("GatherElements", [data, indices], {"axis": axis}, options)

    take_along_dim = alias(gather_elements, "take_along_dim")
    take_along_axis = alias(gather_elements, "take_along_axis")

    def gather_nd(
        self, data: TensorLike, indices: TensorLike, *, batch_dims: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Picks the elements or slices that tuples of coordinates name."""
        return self._one("GatherND", [data, indices], {"batch_dims": batch_dims}, options)

    def gelu(
        self, x: TensorLike, *, approximate: Literal["none", "tanh"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The Gaussian error linear unit, exact or in its tanh form."""
        return self._one("Gelu", [x], {"approximate": approximate}, options)

    def gemm(
        self, a: TensorLike, b: TensorLike, c: TensorLike | None = None, *,
        alpha: float | None = None, beta: float | None = None, trans_a: bool | int | None = None,
        trans_b: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Computes alpha A B + beta C, where A and B are matrices that may be transposed."""
        attributes = {"alpha": alpha, "beta": beta, "transA": trans_a, "transB": trans_b}
        return self._one("Gemm", [a, b, c], attributes, options)

    def global_average_pool(
        self, x: TensorLike, *, channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The mean of each channel over all spatial axes, which stay with size 1."""
        return self._one("GlobalAveragePool", [x], {"channels_last": channels_last}, options)

    global_avg_pool = alias(global_average_pool, "global_avg_pool")

    def global_lp_pool(
        self, x: TensorLike, *, p: int | None = None, channels_last: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The p-norm of each channel over all spatial axes, which stay with size 1."""
        return self._one("GlobalLpPool", [x], {"p": p, "channels_last": channels_last}, options)

    def global_max_pool(
        self, x: TensorLike, *, channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """The largest value of each channel over all spatial axes, which stay with size 1."""
        return self._one("GlobalMaxPool", [x], {"channels_last": channels_last}, options)

    def greater(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where A is greater than B, with broadcasting."""
        return self._one("Greater", [a, b], {}, options)

    gt = alias(greater, "gt")

    def greater_or_equal(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where A is at least B, with broadcasting."""
        return self._one("GreaterOrEqual", [a, b], {}, options)

    ge = alias(greater_or_equal, "ge")
    greater_equal = alias(greater_or_equal, "greater_equal")

    def grid_sample(
        self, x: TensorLike, grid: TensorLike, *, align_corners: bool | int | None = None,
        mode: Literal["linear", "nearest", "cubic"] | None = None,
        padding_mode: Literal["zeros", "border", "reflection"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Samples an image at the points of a grid."""
        attributes = {"align_corners": align_corners, "mode": mode, "padding_mode": padding_mode}
        return self._one("GridSample", [x, grid], attributes, options)

    def group_normalization(
        self, x: TensorLike, scale: TensorLike | None = None, bias: TensorLike | None = None, *,
        num_groups: int | None = None, epsilon: float | None = None,
        stash_type: Datatype | None = None, channels_last: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Standardises each group of channels in each image, then scales and shifts each
        channel."""
        attributes = {
            "num_groups": num_groups, "epsilon": epsilon, "stash_type": stash_type,
            "channels_last": channels_last,
        }
        return self._one("GroupNormalization", [x, scale, bias], attributes, options)

    group_norm = alias(group_normalization, "group_norm")

    def hamming_window(
        self, size: TensorLike, *, periodic: bool | int | None = None,
        output_datatype: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """The Hamming window of a given size, periodic or symmetric."""
        return self._one(
            "HammingWindow", [size], {"periodic": periodic, "output_datatype": output_datatype},
            options,
        )

    def hann_window(
        self, size: TensorLike, *, periodic: bool | int | None = None,
        output_datatype: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """The Hann window of a given size, periodic or symmetric."""
        return self._one(
            "HannWindow", [size], {"periodic": periodic, "output_datatype": output_datatype},
            options,
        )

    def hard_sigmoid(
        self, x: TensorLike, *, alpha: float | None = None, beta: float | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The line alpha * x + beta, limited to the range from 0 to 1."""
        return self._one("HardSigmoid", [x], {"alpha": alpha, "beta": beta}, options)

    def hard_swish(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Silu in straight pieces, x * clip(x / 6 + 0.5, 0, 1)."""
        return self._one("HardSwish", [x], {}, options)

    def hardmax(
        self, input: TensorLike, *, axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """1 at the first largest element along an axis, and 0 elsewhere."""
        return self._one("Hardmax", [input], {"axis": axis}, options)

    def identity(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """Returns its input."""
        return self._one("Identity", [input], {}, options)

    def image_decoder(
        self, encoded_stream: TensorLike, *,
        pixel_format: Literal["RGB", "BGR", "Grayscale"] | None = None, **options: Unpack[Options],
    ) -> One:
        """Decodes a JPEG or PNG file into [height, width, channels]."""
        return self._one("ImageDecoder", [encoded_stream], {"pixel_format": pixel_format}, options)

    def instance_normalization(
        self, input: TensorLike, scale: TensorLike | None = None, b: TensorLike | None = None, *,
        epsilon: float | None = None, channels_last: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Standardises each channel of each image, then scales and shifts."""
        return self._one(
            "InstanceNormalization", [input, scale, b],
            {"epsilon": epsilon, "channels_last": channels_last}, options,
        )

    instance_norm = alias(instance_normalization, "instance_norm")

    def isinf(
        self, x: TensorLike, *, detect_negative: bool | int | None = None,
        detect_positive: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Where X is infinite."""
        attributes = {"detect_negative": detect_negative, "detect_positive": detect_positive}
        return self._one("IsInf", [x], attributes, options)

    def isnan(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Where X is not a number."""
        return self._one("IsNaN", [x], {}, options)

    def kmeans_fit(
        self, x: TensorLike, init: TensorLike | None = None, *, n_clusters: int | None = None,
        n_init: float | Literal["auto"] | None = None, max_iter: int | None = None,
        tol: float | None = None, random_state: int | None = None, **options: Unpack[Options],
    ) -> Several:
        """Clusters the rows of a table by k-means, as scikit-learn's KMeans does. Outputs:
        cluster_centers, labels, inertia, n_iter."""
        attributes = {
            "n_clusters": n_clusters, "n_init": n_init, "max_iter": max_iter, "tol": tol,
            "random_state": random_state,
        }
        return self._several("KMeansFit", [x, init], attributes, options)

    def kmeans_predict(
        self, x: TensorLike, cluster_centers: TensorLike, **options: Unpack[Options],
    ) -> One:
        """Labels each row with the index of its nearest centre."""
        return self._one("KMeansPredict", [x, cluster_centers], {}, options)

    def lrn(
        self, x: TensorLike, *, size: int, alpha: float | None = None, beta: float | None = None,
        bias: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Divides each element by a power of the squares in the channels round it."""
        return self._one(
            "LRN", [x], {"size": size, "alpha": alpha, "beta": beta, "bias": bias}, options,
        )

    def lstm(
        self, x: TensorLike, w: TensorLike, r: TensorLike, b: TensorLike | None = None,
        sequence_lens: TensorLike | None = None, initial_h: TensorLike | None = None,
        initial_c: TensorLike | None = None, p: TensorLike | None = None, *,
        hidden_size: int | None = None,
        direction: Literal["forward", "reverse", "bidirectional"] | None = None,
        layout: bool | int | None = None, clip: float | None = None,
        activations: Sequence[str] | None = None, activation_alpha: Numbers | None = None,
        activation_beta: Numbers | None = None,
        gate_order: Literal["onnx", "pytorch"] | None = None,
        input_forget: bool | int | None = None, **options: Unpack[Options],
    ) -> Several:
        """A layer of long short-term memory, run over a batch of sequences. Outputs: Y, Y_h,
        Y_c."""
        attributes = {
            "hidden_size": hidden_size, "direction": direction, "layout": layout, "clip": clip,
            "activations": activations, "activation_alpha": activation_alpha,
            "activation_beta": activation_beta, "gate_order": gate_order,
            "input_forget": input_forget,
        }
        return self._several(
            "LSTM", [x, w, r, b, sequence_lens, initial_h, initial_c, p], attributes, options,
        )

    def layer_normalization(
        self, x: TensorLike, scale: TensorLike | None = None, b: TensorLike | None = None, *,
        axis: int | None = None, epsilon: float | None = None, stash_type: Datatype | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Gives the axes from `axis` on a mean of 0 and a variance of 1, then scales and shifts.
        Outputs: Y, Mean, InvStdDev."""
        return self._one(
            "LayerNormalization", [x, scale, b],
            {"axis": axis, "epsilon": epsilon, "stash_type": stash_type}, options,
        )

    layer_norm = alias(layer_normalization, "layer_norm")

    def leaky_relu(
        self, x: TensorLike, *, alpha: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Multiplies the negative elements by alpha."""
        return self._one("LeakyRelu", [x], {"alpha": alpha}, options)

    def less(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where A is less than B, with broadcasting."""
        return self._one("Less", [a, b], {}, options)

    lt = alias(less, "lt")

    def less_or_equal(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where A is at most B, with broadcasting."""
        return self._one("LessOrEqual", [a, b], {}, options)

    le = alias(less_or_equal, "le")
    less_equal = alias(less_or_equal, "less_equal")

    def linear(
        self, x: TensorLike, w: TensorLike, b: TensorLike | None = None, **options: Unpack[Options],
    ) -> One:
        """A fully connected layer over the last axis: X times the transpose of W, plus B."""
        return self._one("Linear", [x, w, b], {}, options)

    def linear_regression_fit(
        self, x: TensorLike, y: TensorLike, *, fit_intercept: bool | int | None = None,
        alpha: float | None = None, **options: Unpack[Options],
    ) -> Several:
        """Fits least squares, or with alpha a ridge regression, as scikit-learn does. Outputs:
        coef, intercept."""
        return self._several(
            "LinearRegressionFit", [x, y], {"fit_intercept": fit_intercept, "alpha": alpha},
            options,
        )

    def linear_regression_predict(
        self, x: TensorLike, coef: TensorLike, intercept: TensorLike, **options: Unpack[Options],
    ) -> One:
        """Predicts from the coefficients that LinearRegressionFit found."""
        return self._one("LinearRegressionPredict", [x, coef, intercept], {}, options)

    def log(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The natural logarithm of each element."""
        return self._one("Log", [input], {}, options)

    def log_softmax(
        self, input: TensorLike, *, axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """The logarithm of Softmax, accurate even where Softmax rounds to 0."""
        return self._one("LogSoftmax", [input], {"axis": axis}, options)

    def lp_normalization(
        self, input: TensorLike, *, axis: int | None = None, p: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Scales each vector along an axis to a p-norm of 1; zeros stay zeros."""
        return self._one("LpNormalization", [input], {"axis": axis, "p": p}, options)

    lp_norm = alias(lp_normalization, "lp_norm")

    def lp_pool(
        self, x: TensorLike, *, kernel_shape: Integers | None = None,
        strides: Integers | None = None, ceil_mode: bool | int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, p: int | None = None, **options: Unpack[Options],
    ) -> One:
        """The p-norm of each window over 1 to 3 spatial axes."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "ceil_mode": ceil_mode,
            "auto_pad": auto_pad, "dilations": dilations, "pads": pads,
            "channels_last": channels_last, "p": p,
        }
        return self._one("LpPool", [x], attributes, options)

    def matmul(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Multiplies matrices as NumPy's matmul does, broadcasting the axes before them."""
        return self._one("MatMul", [a, b], {}, options)

    mm = alias(matmul, "mm")
    bmm = alias(matmul, "bmm")

    def matmul_integer(
        self, a: TensorLike, b: TensorLike, a_zero_point: TensorLike | None = None,
        b_zero_point: TensorLike | None = None, **options: Unpack[Options],
    ) -> One:
        """Multiplies matrices of bytes, less their zero points, and sums in INT32."""
        return self._one("MatMulInteger", [a, b, a_zero_point, b_zero_point], {}, options)

    def max(self, *data_0: TensorLike, **options: Unpack[Options]) -> One:
        """The largest of its inputs at each position, with broadcasting."""
        return self._one("Max", [*data_0], {}, options)

    def max_pool(
        self, x: TensorLike, *, kernel_shape: Integers | None = None,
        strides: Integers | None = None, ceil_mode: bool | int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, storage_order: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The largest value in each window over 1 to 3 spatial axes, and optionally its flat index
        in X. Outputs: Y, Indices."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "ceil_mode": ceil_mode,
            "auto_pad": auto_pad, "dilations": dilations, "pads": pads,
            "channels_last": channels_last, "storage_order": storage_order,
        }
        return self._one("MaxPool", [x], attributes, options)

    max_pool1d = alias(max_pool, "max_pool1d")
    max_pool2d = alias(max_pool, "max_pool2d")
    max_pool3d = alias(max_pool, "max_pool3d")

    def max_unpool(
        self, x: TensorLike, i: TensorLike, output_shape: TensorLike | None = None, *,
        kernel_shape: Integers | None = None, pads: Integers | None = None,
        strides: Integers | None = None, **options: Unpack[Options],
    ) -> One:
        """Puts MaxPool's results back at their indices, among zeros."""
        attributes = {"kernel_shape": kernel_shape, "pads": pads, "strides": strides}
        return self._one("MaxUnpool", [x, i, output_shape], attributes, options)

    def mean(self, *data_0: TensorLike, **options: Unpack[Options]) -> One:
        """The mean of its inputs at each position, with broadcasting; ReduceMean averages axes."""
        return self._one("Mean", [*data_0], {}, options)

    def mean_variance_normalization(
        self, x: TensorLike, *, axes: Integers | None = None, **options: Unpack[Options],
    ) -> One:
        """Subtracts the mean over some axes, and divides by the standard deviation."""
        return self._one("MeanVarianceNormalization", [x], {"axes": axes}, options)

    mean_variance_norm = alias(mean_variance_normalization, "mean_variance_norm")

    def mel_weight_matrix(
        self, num_mel_bins: TensorLike, dft_length: TensorLike, sample_rate: TensorLike,
        lower_edge_hertz: TensorLike, upper_edge_hertz: TensorLike, *,
        output_datatype: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """The matrix that takes a one-sided spectrum to bands of the mel scale."""
        return self._one(
            "MelWeightMatrix",
            [num_mel_bins, dft_length, sample_rate, lower_edge_hertz, upper_edge_hertz],
            {"output_datatype": output_datatype}, options,
        )

    def min(self, *data_0: TensorLike, **options: Unpack[Options]) -> One:
        """The smallest of its inputs at each position, with broadcasting."""
        return self._one("Min", [*data_0], {}, options)

    def mish(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """A smooth rectifier, x * tanh(softplus(x))."""
        return self._one("Mish", [x], {}, options)

    def mod(
        self, a: TensorLike, b: TensorLike, *, fmod: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The remainder of A / B, with broadcasting. It has B's sign, or with fmod A's."""
        return self._one("Mod", [a, b], {"fmod": fmod}, options)

    def momentum(
        self, r: TensorLike, t: TensorLike, *inputs: TensorLike, alpha: float, beta: float,
        norm_coefficient: float, mode: Literal["standard", "nesterov"], **options: Unpack[Options],
    ) -> Several:
        """One step of gradient descent with standard or Nesterov momentum."""
        attributes = {
            "alpha": alpha, "beta": beta, "norm_coefficient": norm_coefficient, "mode": mode,
        }
        return self._several("Momentum", [r, t, *inputs], attributes, options)

    def mul(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Multiplies two tensors element by element, with broadcasting."""
        return self._one("Mul", [a, b], {}, options)

    def multinomial(
        self, input: TensorLike, *, dtype: Datatype | None = None, sample_size: int | None = None,
        seed: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Draws classes, with replacement, from each row of unnormalised log-probabilities."""
        return self._one(
            "Multinomial", [input], {"dtype": dtype, "sample_size": sample_size, "seed": seed},
            options,
        )

    def neg(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Negates each element."""
        return self._one("Neg", [x], {}, options)

    def negative_log_likelihood_loss(
        self, input: TensorLike, target: TensorLike, weight: TensorLike | None = None, *,
        ignore_index: int | None = None, reduction: Literal["mean", "sum", "none"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Minus the log-probability of each target's class, weighted and reduced."""
        return self._one(
            "NegativeLogLikelihoodLoss", [input, target, weight],
            {"ignore_index": ignore_index, "reduction": reduction}, options,
        )

    nll_loss = alias(negative_log_likelihood_loss, "nll_loss")

    def non_max_suppression(
        self, boxes: TensorLike, scores: TensorLike,
        max_output_boxes_per_class: TensorLike | None = None,
        iou_threshold: TensorLike | None = None, score_threshold: TensorLike | None = None, *,
        center_point_box: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Keeps the best boxes of each class that overlap no better one too much."""
        return self._one(
            "NonMaxSuppression",
            [boxes, scores, max_output_boxes_per_class, iou_threshold, score_threshold],
            {"center_point_box": center_point_box}, options,
        )

    nms = alias(non_max_suppression, "nms")

    def nonzero(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Lists the indices of the elements that are not zero, with a row for each axis."""
        return self._one("NonZero", [x], {}, options)

    def not_(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Where X is false."""
        return self._one("Not", [x], {}, options)

    logical_not = alias(not_, "logical_not")

    def one_hot(
        self, indices: TensorLike, depth: TensorLike, values: TensorLike, *,
        axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """Adds an axis of `depth` that is on at each index, and off elsewhere."""
        return self._one("OneHot", [indices, depth, values], {"axis": axis}, options)

    def or_(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where A or B is true, with broadcasting."""
        return self._one("Or", [a, b], {}, options)

    logical_or = alias(or_, "logical_or")

    def pca_fit(
        self, x: TensorLike, *, n_components: float | None = None, **options: Unpack[Options],
    ) -> Several:
        """Finds the principal components of a table, as scikit-learn's PCA does. Outputs:
        components, mean, explained_variance, explained_variance_ratio, singular_values."""
        return self._several("PCAFit", [x], {"n_components": n_components}, options)

    def pca_transform(
        self, x: TensorLike, components: TensorLike, mean: TensorLike, **options: Unpack[Options],
    ) -> One:
        """Gives each row's coordinates along the components that PCAFit found."""
        return self._one("PCATransform", [x, components, mean], {}, options)

    def prelu(self, x: TensorLike, slope: TensorLike, **options: Unpack[Options]) -> One:
        """Multiplies the negative elements by a slope, which broadcasts to X."""
        return self._one("PRelu", [x, slope], {}, options)

    def pad(
        self, data: TensorLike, pads: TensorLike, constant_value: TensorLike | None = None,
        axes: TensorLike | None = None, *,
        mode: Literal["constant", "reflect", "edge", "wrap"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Adds elements around axes; `pads` lists all the beginnings, then all the ends."""
        return self._one("Pad", [data, pads, constant_value, axes], {"mode": mode}, options)

    def pow(self, x: TensorLike, y: TensorLike, **options: Unpack[Options]) -> One:
        """Raises X to the power Y, with broadcasting."""
        return self._one("Pow", [x, y], {}, options)

    def qlinear_conv(
        self, x: TensorLike, x_scale: TensorLike, x_zero_point: TensorLike, w: TensorLike,
        w_scale: TensorLike, w_zero_point: TensorLike, y_scale: TensorLike,
        y_zero_point: TensorLike, b: TensorLike | None = None, *,
        kernel_shape: Integers | None = None, strides: Integers | None = None,
        group: int | None = None,
        auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"] | None = None,
        dilations: Integers | None = None, pads: Integers | None = None,
        channels_last: bool | int | None = None, **options: Unpack[Options],
    ) -> One:
        """Convolves quantised tensors with exact sums, adds a bias and quantises the result."""
        attributes = {
            "kernel_shape": kernel_shape, "strides": strides, "group": group, "auto_pad": auto_pad,
            "dilations": dilations, "pads": pads, "channels_last": channels_last,
        }
        return self._one(
            "QLinearConv",
            [x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, b],
            attributes, options,
        )

    def qlinear_matmul(
        self, a: TensorLike, a_scale: TensorLike, a_zero_point: TensorLike, b: TensorLike,
        b_scale: TensorLike, b_zero_point: TensorLike, y_scale: TensorLike,
        y_zero_point: TensorLike, **options: Unpack[Options],
    ) -> One:
        """Multiplies quantised matrices with exact sums, and quantises the product."""
        return self._one(
            "QLinearMatMul",
            [a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point], {},
            options,
        )

    def quantize_linear(
        self, x: TensorLike, y_scale: TensorLike, y_zero_point: TensorLike | None = None, *,
        axis: int | None = None, block_size: int | None = None,
        output_dtype: Datatype | None = None, saturate: bool | int | None = None,
        precision_: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """Rounds x / y_scale, adds the zero point and saturates, by tensor, axis or block."""
        attributes = {
            "axis": axis, "block_size": block_size, "output_dtype": output_dtype,
            "saturate": saturate, "precision": precision_,
        }
        return self._one("QuantizeLinear", [x, y_scale, y_zero_point], attributes, options)

    def rms_normalization(
        self, x: TensorLike, scale: TensorLike | None = None, *, axis: int | None = None,
        epsilon: float | None = None, stash_type: Datatype | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Divides the axes from `axis` on by their root mean square, then scales."""
        return self._one(
            "RMSNormalization", [x, scale],
            {"axis": axis, "epsilon": epsilon, "stash_type": stash_type}, options,
        )

    rms_norm = alias(rms_normalization, "rms_norm")

    def rnn(
        self, x: TensorLike, w: TensorLike, r: TensorLike, b: TensorLike | None = None,
        sequence_lens: TensorLike | None = None, initial_h: TensorLike | None = None, *,
        hidden_size: int | None = None,
        direction: Literal["forward", "reverse", "bidirectional"] | None = None,
        layout: bool | int | None = None, clip: float | None = None,
        activations: Sequence[str] | None = None, activation_alpha: Numbers | None = None,
        activation_beta: Numbers | None = None, **options: Unpack[Options],
    ) -> Several:
        """A simple recurrent layer, run over a batch of sequences. Outputs: Y, Y_h."""
        attributes = {
            "hidden_size": hidden_size, "direction": direction, "layout": layout, "clip": clip,
            "activations": activations, "activation_alpha": activation_alpha,
            "activation_beta": activation_beta,
        }
        return self._several("RNN", [x, w, r, b, sequence_lens, initial_h], attributes, options)

    def random_forest_fit(
        self, x: TensorLike, y: TensorLike, *, n_estimators: int | None = None,
        bootstrap: bool | int | None = None, task: Literal["classification", "regression"],
        max_depth: int | None = None,
        max_features: float | Literal["auto", "sqrt", "log2", "all"] | None = None,
        min_samples_leaf: int | None = None, min_samples_split: int | None = None,
        random_state: int | None = None, **options: Unpack[Options],
    ) -> Several:
        """Fits a random forest, for classes or for regression. Outputs: forest,
        feature_importances."""
        attributes = {
            "n_estimators": n_estimators, "bootstrap": bootstrap, "task": task,
            "max_depth": max_depth, "max_features": max_features,
            "min_samples_leaf": min_samples_leaf, "min_samples_split": min_samples_split,
            "random_state": random_state,
        }
        return self._several("RandomForestFit", [x, y], attributes, options)

    def random_normal(
        self, *, shape: Integers, dtype: Datatype | None = None, mean: float | None = None,
        scale: float | None = None, seed: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Draws a tensor of the given shape from a normal distribution."""
        attributes = {"shape": shape, "dtype": dtype, "mean": mean, "scale": scale, "seed": seed}
        return self._one("RandomNormal", [], attributes, options)

    def random_normal_like(
        self, input: TensorLike, *, dtype: Datatype | None = None, mean: float | None = None,
        scale: float | None = None, seed: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Draws a tensor of the input's shape from a normal distribution."""
        return self._one(
            "RandomNormalLike", [input],
            {"dtype": dtype, "mean": mean, "scale": scale, "seed": seed}, options,
        )

    def random_uniform(
        self, *, shape: Integers, dtype: Datatype | None = None, low: float | None = None,
        high: float | None = None, seed: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Draws a tensor of the given shape evenly between low and high."""
        attributes = {"shape": shape, "dtype": dtype, "low": low, "high": high, "seed": seed}
        return self._one("RandomUniform", [], attributes, options)

    def random_uniform_like(
        self, input: TensorLike, *, dtype: Datatype | None = None, low: float | None = None,
        high: float | None = None, seed: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Draws a tensor of the input's shape evenly between low and high."""
        return self._one(
            "RandomUniformLike", [input], {"dtype": dtype, "low": low, "high": high, "seed": seed},
            options,
        )

    def range(
        self, start: TensorLike, limit: TensorLike, delta: TensorLike, *,
        stash_type: Datatype | None = None, **options: Unpack[Options],
    ) -> One:
        """The numbers from `start` up to `limit`, `delta` apart."""
        return self._one("Range", [start, limit, delta], {"stash_type": stash_type}, options)

    arange = alias(range, "arange")

    def reciprocal(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """One divided by each element."""
        return self._one("Reciprocal", [x], {}, options)

    def reduce_l1(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The sum of absolute values along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceL1", [data, axes], attributes, options)

    def reduce_l2(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The Euclidean norm along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceL2", [data, axes], attributes, options)

    def reduce_log_sum(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The logarithm of the sum along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceLogSum", [data, axes], attributes, options)

    def reduce_log_sum_exp(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The logarithm of the sum of exponentials along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceLogSumExp", [data, axes], attributes, options)

    logsumexp = alias(reduce_log_sum_exp, "logsumexp")

    def reduce_max(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The largest element along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceMax", [data, axes], attributes, options)

    amax = alias(reduce_max, "amax")

    def reduce_mean(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The mean along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceMean", [data, axes], attributes, options)

    def reduce_min(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The smallest element along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceMin", [data, axes], attributes, options)

    amin = alias(reduce_min, "amin")

    def reduce_prod(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The product along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceProd", [data, axes], attributes, options)

    prod = alias(reduce_prod, "prod")

    def reduce_sum(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The sum along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceSum", [data, axes], attributes, options)

    def reduce_sum_square(
        self, data: TensorLike, axes: TensorLike | None = None, *,
        keepdims: bool | int | None = None, noop_with_empty_axes: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The sum of squares along the given axes, or along all of them."""
        attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self._one("ReduceSumSquare", [data, axes], attributes, options)

    def relu(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Replaces the negative elements by zero."""
        return self._one("Relu", [x], {}, options)

    def reshape(
        self, data: TensorLike, shape: TensorLike, *, allowzero: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Gives a tensor another shape, in which -1 takes what is left and 0 keeps a size."""
        return self._one("Reshape", [data, shape], {"allowzero": allowzero}, options)

    def resize(
        self, x: TensorLike, roi: TensorLike | None = None, scales: TensorLike | None = None,
        sizes: TensorLike | None = None, *, antialias: bool | int | None = None,
        axes: Integers | None = None, coordinate_transformation_mode: Literal["half_pixel",
        "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
        "tf_crop_and_resize", "tf_half_pixel_for_nn"] | None = None,
        cubic_coeff_a: float | None = None, exclude_outside: bool | int | None = None,
        extrapolation_value: float | None = None,
        keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] | None = None,
        mode: Literal["nearest", "linear", "cubic"] | None = None, nearest_mode:
        Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Resamples a tensor to `sizes`, or by `scales`: nearest, linear or cubic."""
        attributes = {
            "antialias": antialias, "axes": axes,
            "coordinate_transformation_mode": coordinate_transformation_mode,
            "cubic_coeff_a": cubic_coeff_a, "exclude_outside": exclude_outside,
            "extrapolation_value": extrapolation_value,
            "keep_aspect_ratio_policy": keep_aspect_ratio_policy, "mode": mode,
            "nearest_mode": nearest_mode,
        }
        return self._one("Resize", [x, roi, scales, sizes], attributes, options)

    def reverse_sequence(
        self, input: TensorLike, sequence_lens: TensorLike, *, batch_axis: int | None = None,
        time_axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """Reverses the first `sequence_lens` steps of each sequence in a batch."""
        return self._one(
            "ReverseSequence", [input, sequence_lens],
            {"batch_axis": batch_axis, "time_axis": time_axis}, options,
        )

    def roi_align(
        self, x: TensorLike, rois: TensorLike, batch_indices: TensorLike, *,
        coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] | None = None,
        mode: Literal["avg", "max"] | None = None, output_height: int | None = None,
        output_width: int | None = None, sampling_ratio: int | None = None,
        spatial_scale: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Pools each region of interest into a grid of bins, by bilinear sampling."""
        attributes = {
            "coordinate_transformation_mode": coordinate_transformation_mode, "mode": mode,
            "output_height": output_height, "output_width": output_width,
            "sampling_ratio": sampling_ratio, "spatial_scale": spatial_scale,
        }
        return self._one("RoiAlign", [x, rois, batch_indices], attributes, options)

    def rotary_embedding(
        self, x: TensorLike, cos_cache: TensorLike, sin_cache: TensorLike,
        position_ids: TensorLike | None = None, *, interleaved: bool | int | None = None,
        num_heads: int | None = None, rotary_embedding_dim: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Turns pairs of each head's elements by angles that depend on the token's position."""
        attributes = {
            "interleaved": interleaved, "num_heads": num_heads,
            "rotary_embedding_dim": rotary_embedding_dim,
        }
        return self._one(
            "RotaryEmbedding", [x, cos_cache, sin_cache, position_ids], attributes, options,
        )

    rope = alias(rotary_embedding, "rope")

    def round(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """Rounds each element to the nearest integer, halves to the even one."""
        return self._one("Round", [x], {}, options)

    def stft(
        self, signal: TensorLike, frame_step: TensorLike, window: TensorLike | None = None,
        frame_length: TensorLike | None = None, *, onesided: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The Fourier transform of each windowed frame of a signal."""
        return self._one(
            "STFT", [signal, frame_step, window, frame_length], {"onesided": onesided}, options,
        )

    def sample(
        self, logits: TensorLike, *, temperature: float | None = None, top_k: int | None = None,
        top_p: float | None = None, seed: int | None = None, **options: Unpack[Options],
    ) -> One:
        """Draws an index along the last axis from softmax(logits / temperature), among the top_k
        likeliest and then the top_p; a temperature of 0 takes the largest."""
        attributes = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        return self._one("Sample", [logits], attributes, options)

    def scatter_elements(
        self, data: TensorLike, indices: TensorLike, updates: TensorLike, *,
        axis: int | None = None,
        reduction: Literal["none", "add", "mul", "max", "min"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Writes or combines an update along an axis for each index; the last write wins."""
        return self._one(
            "ScatterElements", [data, indices, updates], {"axis": axis, "reduction": reduction},
            options,
        )

    scatter = alias(scatter_elements, "scatter")

    def scatter_nd(
        self, data: TensorLike, indices: TensorLike, updates: TensorLike, *,
        reduction: Literal["none", "add", "mul", "max", "min"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Writes or combines updates where tuples of coordinates say; the last write wins."""
        return self._one("ScatterND", [data, indices, updates], {"reduction": reduction}, options)

    def selu(
        self, x: TensorLike, *, alpha: float | None = None, gamma: float | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The scaled exponential linear unit: Elu times gamma."""
        return self._one("Selu", [x], {"alpha": alpha, "gamma": gamma}, options)

    def shape(
        self, data: TensorLike, *, start: int | None = None, end: int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Lists the sizes of a tensor's axes, from `start` up to `end`."""
        return self._one("Shape", [data], {"start": start, "end": end}, options)

    def shrink(
        self, input: TensorLike, *, lambd: float | None = None, bias: float | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Zero within lambd of zero; beyond that, x moved towards zero by bias."""
        return self._one("Shrink", [input], {"lambd": lambd, "bias": bias}, options)

    def sigmoid(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """The logistic function, 1 / (1 + exp(-x))."""
        return self._one("Sigmoid", [x], {}, options)

    def sign(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The sign of each element: -1, 0 or 1."""
        return self._one("Sign", [input], {}, options)

    def silu(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """The sigmoid linear unit, x * sigmoid(x)."""
        return self._one("Silu", [x], {}, options)

    def sin(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The sine of each element."""
        return self._one("Sin", [input], {}, options)

    def sinh(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The hyperbolic sine of each element."""
        return self._one("Sinh", [input], {}, options)

    def size(self, data: TensorLike, **options: Unpack[Options]) -> One:
        """Counts the elements of a tensor."""
        return self._one("Size", [data], {}, options)

    numel = alias(size, "numel")

    def slice(
        self, data: TensorLike, starts: TensorLike, ends: TensorLike,
        axes: TensorLike | None = None, steps: TensorLike | None = None, **options: Unpack[Options],
    ) -> One:
        """Takes the elements from `starts` up to `ends` along `axes`, `steps` apart."""
        return self._one("Slice", [data, starts, ends, axes, steps], {}, options)

    def softmax(
        self, input: TensorLike, *, axis: int | None = None, **options: Unpack[Options],
    ) -> One:
        """Exponentials, scaled to sum to 1 along an axis."""
        return self._one("Softmax", [input], {"axis": axis}, options)

    def softmax_cross_entropy_loss(
        self, scores: TensorLike, labels: TensorLike, weights: TensorLike | None = None, *,
        ignore_index: int | None = None, reduction: Literal["mean", "sum", "none"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """NegativeLogLikelihoodLoss of the LogSoftmax of scores along axis 1. Outputs: output,
        log_prob."""
        return self._one(
            "SoftmaxCrossEntropyLoss", [scores, labels, weights],
            {"ignore_index": ignore_index, "reduction": reduction}, options,
        )

    cross_entropy = alias(softmax_cross_entropy_loss, "cross_entropy")

    def softplus(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """A smooth rectifier, log(1 + exp(x))."""
        return self._one("Softplus", [x], {}, options)

    def softsign(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """A smooth sign, x / (1 + |x|)."""
        return self._one("Softsign", [input], {}, options)

    def space_to_depth(
        self, input: TensorLike, *, blocksize: int, **options: Unpack[Options],
    ) -> One:
        """Moves square blocks of pixels into channels."""
        return self._one("SpaceToDepth", [input], {"blocksize": blocksize}, options)

    def split(
        self, input: TensorLike, split: TensorLike | None = None, *, axis: int | None = None,
        num_outputs: int | None = None, **options: Unpack[Options],
    ) -> Several:
        """Cuts a tensor along an axis, into the sizes in `split` or `num_outputs` equal parts."""
        return self._several(
            "Split", [input, split], {"axis": axis, "num_outputs": num_outputs}, options,
        )

    def sqrt(self, x: TensorLike, **options: Unpack[Options]) -> One:
        """The square root of each element."""
        return self._one("Sqrt", [x], {}, options)

    def squeeze(
        self, data: TensorLike, axes: TensorLike | None = None, **options: Unpack[Options],
    ) -> One:
        """Removes the listed axes of size 1, or all of them."""
        return self._one("Squeeze", [data, axes], {}, options)

    def sub(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Subtracts B from A, with broadcasting."""
        return self._one("Sub", [a, b], {}, options)

    def sum(self, *data_0: TensorLike, **options: Unpack[Options]) -> One:
        """Adds any number of tensors, with broadcasting."""
        return self._one("Sum", [*data_0], {}, options)

    def swish(
        self, x: TensorLike, *, alpha: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Silu with a steepness, x * sigmoid(alpha * x)."""
        return self._one("Swish", [x], {"alpha": alpha}, options)

    def tsne(
        self, x: TensorLike, *, n_components: int | None = None, perplexity: float | None = None,
        max_iter: int | None = None, learning_rate: float | Literal["auto"] | None = None,
        random_state: int | None = None, init: Literal["pca", "random"] | None = None,
        early_exaggeration: float | None = None, n_iter_without_progress: int | None = None,
        min_grad_norm: float | None = None, **options: Unpack[Options],
    ) -> Several:
        """Embeds the rows of a table in one to three dimensions, keeping neighbours close. Outputs:
        embedding, kl_divergence."""
        attributes = {
            "n_components": n_components, "perplexity": perplexity, "max_iter": max_iter,
            "learning_rate": learning_rate, "random_state": random_state, "init": init,
            "early_exaggeration": early_exaggeration,
            "n_iter_without_progress": n_iter_without_progress, "min_grad_norm": min_grad_norm,
        }
        return self._several("TSNE", [x], attributes, options)

    def tan(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The tangent of each element."""
        return self._one("Tan", [input], {}, options)

    def tanh(self, input: TensorLike, **options: Unpack[Options]) -> One:
        """The hyperbolic tangent of each element."""
        return self._one("Tanh", [input], {}, options)

    def tensor_scatter(
        self, past_cache: TensorLike, update: TensorLike, write_indices: TensorLike | None = None,
        *, axis: int | None = None, mode: Literal["linear", "circular"] | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Writes new steps into a cache of keys or values, from each sample's own index."""
        return self._one(
            "TensorScatter", [past_cache, update, write_indices], {"axis": axis, "mode": mode},
            options,
        )

    def thresholded_relu(
        self, x: TensorLike, *, alpha: float | None = None, **options: Unpack[Options],
    ) -> One:
        """Keeps the elements above alpha, and replaces the others by zero."""
        return self._one("ThresholdedRelu", [x], {"alpha": alpha}, options)

    def tile(self, input: TensorLike, repeats: TensorLike, **options: Unpack[Options]) -> One:
        """Repeats the whole tensor along each axis."""
        return self._one("Tile", [input, repeats], {}, options)

    def topk(
        self, x: TensorLike, k: TensorLike, *, axis: int | None = None,
        largest: bool | int | None = None, sorted: bool | int | None = None,
        **options: Unpack[Options],
    ) -> Several:
        """The K largest or smallest elements along an axis, in order, and their indices. Outputs:
        Values, Indices."""
        return self._several(
            "TopK", [x, k], {"axis": axis, "largest": largest, "sorted": sorted}, options,
        )

    def transpose(
        self, data: TensorLike, *, perm: Integers | None = None, **options: Unpack[Options],
    ) -> One:
        """Puts the axes in the order of `perm`, or reverses them."""
        return self._one("Transpose", [data], {"perm": perm}, options)

    permute = alias(transpose, "permute")

    def trilu(
        self, input: TensorLike, k: TensorLike | None = None, *, upper: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """Keeps the upper or lower triangle of each matrix, from diagonal `k`."""
        return self._one("Trilu", [input, k], {"upper": upper}, options)

    def unique(
        self, x: TensorLike, *, axis: int | None = None, sorted: bool | int | None = None,
        **options: Unpack[Options],
    ) -> One:
        """The distinct elements, or slices along an axis, and where and how often they come.
        Outputs: Y, indices, inverse_indices, counts."""
        return self._one("Unique", [x], {"axis": axis, "sorted": sorted}, options)

    def unsqueeze(self, data: TensorLike, axes: TensorLike, **options: Unpack[Options]) -> One:
        """Inserts axes of size 1 at the listed positions of the result."""
        return self._one("Unsqueeze", [data, axes], {}, options)

    def where(
        self, condition: TensorLike, x: TensorLike, y: TensorLike, **options: Unpack[Options],
    ) -> One:
        """Takes X where the condition is true and Y elsewhere, with broadcasting."""
        return self._one("Where", [condition, x, y], {}, options)

    def xor(self, a: TensorLike, b: TensorLike, **options: Unpack[Options]) -> One:
        """Where exactly one of A and B is true, with broadcasting."""
        return self._one("Xor", [a, b], {}, options)

    logical_xor = alias(xor, "logical_xor")
