/* from_chars and to_chars behind a C interface. */
#include "api/formats/chars.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace {

template <typename Real> const char *read_real(const char *at, const char *end, Real *value) {
    const std::from_chars_result result = std::from_chars(at, end, *value);
    if (result.ec == std::errc::invalid_argument)
        return nullptr;
    if (result.ec == std::errc::result_out_of_range) {
        // from_chars does not say at which end of the range the number fell off.
        const bool tiny = std::fabs(std::strtod(at, nullptr)) < 1;
        const Real magnitude = tiny ? 0 : std::numeric_limits<Real>::infinity();
        *value = *at == '-' ? -magnitude : magnitude;
    }
    return result.ptr;
}

template <typename Real> char *print_real(char *at, Real value) {
    // Many readers take "-0" for an integer, and lose the sign.
    if (value == 0 && std::signbit(value))
        return static_cast<char *>(mempcpy(at, "-0.0", 4));
    // Past this the plain form has digits that mean nothing, and can overflow a reader's integers.
    constexpr Real exact_integers = uint64_t{1} << std::numeric_limits<Real>::digits;
    if (std::fabs(value) > exact_integers)
        return std::to_chars(at, at + CHARS_MAX, value, std::chars_format::scientific).ptr;
    return std::to_chars(at, at + CHARS_MAX, value).ptr;
}

} // namespace

const char *chars_read_float(const char *at, const char *end, float *value) {
    return read_real(at, end, value);
}

const char *chars_read_double(const char *at, const char *end, double *value) {
    return read_real(at, end, value);
}

char *chars_print_float(char *at, float value) {
    return print_real(at, value);
}

char *chars_print_double(char *at, double value) {
    return print_real(at, value);
}

char *chars_print_signed(char *at, int64_t value) {
    return std::to_chars(at, at + CHARS_MAX, value).ptr;
}

char *chars_print_unsigned(char *at, uint64_t value) {
    return std::to_chars(at, at + CHARS_MAX, value).ptr;
}
