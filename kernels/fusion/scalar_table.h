/* The scalar functions, one a row. A file defines the two macros and then includes this table.
 *
 *     SCALAR(name, real, integer, quick)       its op is declared in kernels/ops/elementwise
 *     UNARY(name, input, output, attributes, summary, real, quick)        also declares the op
 *
 * A formula is both C and CUDA C++, over the operands x, y and z of type T. An op's real attributes
 * follow its inputs as operands. `bits` gives an integer as unsigned, where overflow wraps.
 * `quick` is CUDA text, or NULL: a cheaper form that is good enough for a 16-bit result. */

/* clang-format off */
SCALAR(Cast, x, x, NULL)
SCALAR(Add, x + y, bits(x) + bits(y), NULL)
SCALAR(Sub, x - y, bits(x) - bits(y), NULL)
SCALAR(Mul, x * y, bits(x) * bits(y), NULL)
SCALAR(Div, x / y, quotient(x, y), NULL)
SCALAR(Pow, y == 2 ? x * x : pow(x, y), power(x, y), NULL)
SCALAR(Neg, -x, 0 - bits(x), NULL)
SCALAR(Abs, fabs(x), x > 0 ? bits(x) : 0 - bits(x), NULL)
SCALAR(Sign, x > 0 ? 1 : (x < 0 ? -1 : x), x > 0 ? 1 : (x == 0 ? 0 : -1), NULL)
SCALAR(Max, x > y || isnan(x) ? x : y, x > y ? x : y, NULL)
SCALAR(Min, x < y || isnan(x) ? x : y, x < y ? x : y, NULL)
SCALAR(Where, x != 0 ? y : z, x != 0 ? y : z, NULL)
SCALAR(Equal, x == y, x == y, NULL)
SCALAR(Less, x < y, x < y, NULL)
SCALAR(LessOrEqual, x <= y, x <= y, NULL)
SCALAR(Greater, x > y, x > y, NULL)
SCALAR(GreaterOrEqual, x >= y, x >= y, NULL)
SCALAR(IsNaN, isnan(x) != 0, 0, NULL)
SCALAR(Not, 0, x == 0, NULL)
SCALAR(And, 0, x & y, NULL)
SCALAR(Or, 0, x | y, NULL)
SCALAR(Xor, 0, x ^ y, NULL)
SCALAR(Relu, x < 0 ? 0 : x, x > 0 ? x : 0, NULL)
SCALAR(Rsqrt, rsqrt(x), 0, NULL)
SCALAR(Gelu, x * ((T)0.5 * erfc(x * (T)-0.7071067811865476)), 0, "x * quick_normal_cdf(x)")
SCALAR(GeluTanh, x / (1 + exp(x * ((T)-1.5957691216057308 - (T)0.07135481627260025 * x * x))), 0,
       "x * quick_sigmoid(x * fmaf(0.0713548163f, x * x, 1.59576912f))")

UNARY(Sqrt, "X", "Y", NULL, "The square root of each element.", sqrt(x), NULL)
UNARY(Reciprocal, "X", "Y", NULL, "One divided by each element.", 1 / x, NULL)
UNARY(Exp, "input", "output", NULL, "The exponential of each element.", exp(x), NULL)
UNARY(Log, "input", "output", NULL, "The natural logarithm of each element.", log(x), NULL)
UNARY(Erf, "input", "output", NULL, "The error function of each element.", erf(x), NULL)
UNARY(Sin, "input", "output", NULL, "The sine of each element.", sin(x), NULL)
UNARY(Cos, "input", "output", NULL, "The cosine of each element.", cos(x), NULL)
UNARY(Floor, "X", "Y", NULL, "Rounds each element down.", floor(x), NULL)
UNARY(Ceil, "X", "Y", NULL, "Rounds each element up.", ceil(x), NULL)
UNARY(Round, "X", "Y", NULL, "Rounds each element to the nearest integer, halves to the even one.",
      rint(x), NULL)
UNARY(Tanh, "input", "output", NULL, "The hyperbolic tangent of each element.", tanh(x), NULL)
UNARY(Sigmoid, "X", "Y", NULL, "The logistic function, 1 / (1 + exp(-x)).",
      1 / (1 + exp(-x)), "quick_sigmoid(x)")
UNARY(Silu, "X", "Y", NULL, "The sigmoid linear unit, x * sigmoid(x).",
      x / (1 + exp(-x)), "x * quick_sigmoid(x)")
UNARY(Softplus, "X", "Y", NULL, "A smooth rectifier, log(1 + exp(x)).",
      (x > 0 ? x : 0) + log1p(exp(-fabs(x))), NULL)
UNARY(LeakyRelu, "X", "Y", ATTRIBUTES({"alpha", "negative_slope", ATTRIBUTE_REAL, .real = 0.01}),
      "Multiplies the negative elements by alpha.", x < 0 ? x * y : x, NULL)
/* clang-format on */

#undef SCALAR
#undef UNARY
