/* The scalar functions, one a row. A file defines the two macros and then includes this table.
 *
 *     SCALAR(name, real, integer, quick)       its op is declared in kernels/ops/elementwise
 *     UNARY(name, input, output, attributes, summary, real, quick, gradient, quick_gradient)
 *                                              also declares the op, and its gradient "nameGrad"
 *
 * A formula is both C and CUDA C++, over the operands x, y and z of type T. An op's real attributes
 * follow its inputs as operands. `bits` gives an integer as unsigned, where overflow wraps.
 * `quick` is CUDA text, or NULL: a cheaper form that is good enough for a 16-bit result.
 * In a gradient, x is the input, y the output's gradient, and z the op's one attribute. */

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
SCALAR(BitwiseNot, 0, ~x, NULL)
SCALAR(BitwiseAnd, 0, x & y, NULL)
SCALAR(BitwiseOr, 0, x | y, NULL)
SCALAR(BitwiseXor, 0, x ^ y, NULL)
SCALAR(ShiftLeft, 0, bits(y) < 8 * sizeof(T) ? bits(x) << y : 0, NULL)
SCALAR(ShiftRight, 0, bits(y) < 8 * sizeof(T) ? bits(x) >> y : 0, NULL)
SCALAR(Mod, fmod(x, y), 0, NULL)
SCALAR(Asin, asin(x), 0, NULL)
SCALAR(Acos, acos(x), 0, NULL)
SCALAR(Acosh, acosh(x), 0, NULL)
SCALAR(Atanh, atanh(x), 0, NULL)
SCALAR(Relu, x < 0 ? 0 : x, x > 0 ? x : 0, NULL)
SCALAR(Rsqrt, rsqrt(x), 0, NULL)
SCALAR(Gelu, x * ((T)0.5 * erfc(x * (T)-0.7071067811865476)), 0, "x * quick_normal_cdf(x)")
SCALAR(GeluTanh, x / (1 + exp(x * ((T)-1.5957691216057308 - (T)0.07135481627260025 * x * x))), 0,
       "x * quick_sigmoid(x * fmaf(0.0713548163f, x * x, 1.59576912f))")
SCALAR(Selu, z * (x > 0 ? x : y * expm1(x)), 0, NULL)
SCALAR(HardSigmoid, x * y + z <= 0 ? 0 : (x * y + z >= 1 ? 1 : x * y + z), 0, NULL)
SCALAR(Shrink, x < -y ? x + z : (x > y ? x - z : 0), 0, NULL)
SCALAR(NormRoot, sqrt(x), 0, NULL)

SCALAR(AbsGrad, x > 0 ? y : (x < 0 ? -y : 0), 0, NULL)
SCALAR(ReluGrad, x <= 0 ? 0 : y, 0, NULL)
SCALAR(RsqrtGrad, (T)-0.5 * y * rsqrt(x) / x, 0, NULL)
SCALAR(GeluGrad, y * ((T)0.5 * erfc(x * (T)-0.7071067811865476) +
                      x * (T)0.3989422804014327 * exp((T)-0.5 * x * x)), 0,
       "y * fmaf(x * 0.39894228f, quick_exp2(-0.72134752f * x * x), quick_normal_cdf(x))")
SCALAR(GeluTanhGrad,
       y * (1 + x * ((T)1.5957691216057308 + (T)0.21406444881780073 * x * x) /
                    (1 + exp(x * ((T)1.5957691216057308 + (T)0.07135481627260025 * x * x)))) /
           (1 + exp(x * ((T)-1.5957691216057308 - (T)0.07135481627260025 * x * x))), 0,
       "y * quick_sigmoid(x * fmaf(0.0713548163f, x * x, 1.59576912f)) * "
       "fmaf(x * fmaf(0.214064449f, x * x, 1.59576912f), "
       "1 - quick_sigmoid(x * fmaf(0.0713548163f, x * x, 1.59576912f)), 1.0f)")
SCALAR(ShrinkGrad, fabs(x) > z ? y : 0, 0, NULL)
SCALAR(NormRootGrad, x == 0 ? 0 : y / (2 * sqrt(x)), 0, NULL)
SCALAR(AsinGrad, y / sqrt((1 - x) * (1 + x)), 0, NULL)
SCALAR(AcosGrad, -y / sqrt((1 - x) * (1 + x)), 0, NULL)
SCALAR(AcoshGrad, y / sqrt(x - 1) / sqrt(x + 1), 0, NULL)
SCALAR(AtanhGrad, y / ((1 - x) * (1 + x)), 0, NULL)
/* In these three, y is the second input and z the output's gradient. */
SCALAR(ModDivisorGrad, -z * rint((x - fmod(x, y)) / y), 0, NULL)
SCALAR(PowBaseGrad, y == 0 ? 0 : z * y * (y == 2 ? x : pow(x, y - 1)), 0, NULL)
SCALAR(PowExponentGrad, x == 0 && y >= 0 ? 0 : z * pow(x, y) * log(x), 0, NULL)

UNARY(Sqrt, "X", "Y", NULL, "The square root of each element.",
      sqrt(x), NULL, y / (2 * sqrt(x)), NULL)
UNARY(Reciprocal, "X", "Y", NULL, "One divided by each element.", 1 / x, NULL, -y / x / x, NULL)
UNARY(Exp, "input", "output", NULL, "The exponential of each element.",
      exp(x), NULL, y * exp(x), NULL)
UNARY(Log, "input", "output", NULL, "The natural logarithm of each element.",
      log(x), NULL, y / x, NULL)
UNARY(Erf, "input", "output", NULL, "The error function of each element.",
      erf(x), NULL, y * (T)1.1283791670955126 * exp(-x * x), NULL)
UNARY(Sin, "input", "output", NULL, "The sine of each element.", sin(x), NULL, y * cos(x), NULL)
UNARY(Cos, "input", "output", NULL, "The cosine of each element.", cos(x), NULL, -y * sin(x), NULL)
UNARY(Tan, "input", "output", NULL, "The tangent of each element.",
      tan(x), NULL, y / (cos(x) * cos(x)), NULL)
UNARY(Atan, "input", "output", NULL, "The inverse tangent of each element.",
      atan(x), NULL, y / (1 + x * x), NULL)
UNARY(Sinh, "input", "output", NULL, "The hyperbolic sine of each element.",
      sinh(x), NULL, y * cosh(x), NULL)
UNARY(Cosh, "input", "output", NULL, "The hyperbolic cosine of each element.",
      cosh(x), NULL, y * sinh(x), NULL)
UNARY(Asinh, "input", "output", NULL, "The inverse hyperbolic sine of each element.",
      asinh(x), NULL, y / hypot(x, (T)1), NULL)
UNARY(Floor, "X", "Y", NULL, "Rounds each element down.", floor(x), NULL, 0, NULL)
UNARY(Ceil, "X", "Y", NULL, "Rounds each element up.", ceil(x), NULL, 0, NULL)
UNARY(Round, "X", "Y", NULL, "Rounds each element to the nearest integer, halves to the even one.",
      rint(x), NULL, 0, NULL)
UNARY(Tanh, "input", "output", NULL, "The hyperbolic tangent of each element.", tanh(x), NULL,
      y / (cosh(x) * cosh(x)), "y * (4 * quick_sigmoid(2 * x) * quick_sigmoid(-2 * x))")
UNARY(Sigmoid, "X", "Y", NULL, "The logistic function, 1 / (1 + exp(-x)).",
      1 / (1 + exp(-x)), "quick_sigmoid(x)",
      y / (2 + 2 * cosh(x)), "y * quick_sigmoid(x) * quick_sigmoid(-x)")
UNARY(Silu, "X", "Y", NULL, "The sigmoid linear unit, x * sigmoid(x).",
      x / (1 + exp(-x)), "x * quick_sigmoid(x)",
      y * (1 + x / (1 + exp(x))) / (1 + exp(-x)),
      "y * quick_sigmoid(x) * fmaf(x, 1 - quick_sigmoid(x), 1.0f)")
UNARY(Swish, "X", "Y", ATTRIBUTES({"alpha", .kind = ATTRIBUTE_REAL, .real = 1}),
      "Silu with a steepness, x * sigmoid(alpha * x).",
      x / (1 + exp(-x * y)), "x * quick_sigmoid(x * y)",
      y * (1 + x * z / (1 + exp(x * z))) / (1 + exp(-x * z)), NULL)
UNARY(Softplus, "X", "Y", NULL, "A smooth rectifier, log(1 + exp(x)).",
      (x > 0 ? x : 0) + log1p(exp(-fabs(x))), NULL, y / (1 + exp(-x)), NULL)
UNARY(Softsign, "input", "output", NULL, "A smooth sign, x / (1 + |x|).",
      x / (1 + fabs(x)), NULL, y / (1 + fabs(x)) / (1 + fabs(x)), NULL)
UNARY(Mish, "X", "Y", NULL, "A smooth rectifier, x * tanh(softplus(x)).",
      x * tanh(log1p(exp(x))), NULL,
      y * (tanh(log1p(exp(x))) +
           x / (1 + exp(-x)) * (1 - tanh(log1p(exp(x))) * tanh(log1p(exp(x))))), NULL)
UNARY(HardSwish, "X", "Y", NULL, "Silu in straight pieces, x * clip(x / 6 + 0.5, 0, 1).",
      x <= -3 ? 0 : (x >= 3 ? x : x * (x + 3) * (T)0.16666666666666666), NULL,
      x <= -3 ? 0 : (x >= 3 ? y : y * (x * (T)0.3333333333333333 + (T)0.5)), NULL)
UNARY(LeakyRelu, "X", "Y", ATTRIBUTES({"alpha", "negative_slope", ATTRIBUTE_REAL, .real = 0.01}),
      "Multiplies the negative elements by alpha.",
      x < 0 ? x * y : x, NULL, x > 0 ? y : y * z, NULL)
UNARY(ThresholdedRelu, "X", "Y", ATTRIBUTES({"alpha", "threshold", ATTRIBUTE_REAL, .real = 1}),
      "Keeps the elements above alpha, and replaces the others by zero.",
      x > y ? x : 0, NULL, x > z ? y : 0, NULL)
UNARY(Elu, "X", "Y", ATTRIBUTES({"alpha", .kind = ATTRIBUTE_REAL, .real = 1}),
      "The exponential linear unit: alpha * (exp(x) - 1) below zero, else x.",
      x < 0 ? y * expm1(x) : x, NULL, x <= 0 ? y * z * exp(x) : y, NULL)
UNARY(Celu, "X", "Y", ATTRIBUTES({"alpha", .kind = ATTRIBUTE_REAL, .real = 1}),
      "Elu with a continuous slope: alpha * (exp(x / alpha) - 1) below zero, else x.",
      x < 0 ? y * expm1(x / y) : x, NULL, x < 0 ? y * exp(x / z) : y, NULL)
/* clang-format on */

#undef SCALAR
#undef UNARY
