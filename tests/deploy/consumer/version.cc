/* Calls the library from C++: prints the header's release, and the library's. */
#include <cstdio>
#include <tensorpost.h>

int main() {
    std::printf("%d.%d.%d %s\n", TP_VERSION_MAJOR, TP_VERSION_MINOR, TP_VERSION_PATCH,
                tp_version());
}
