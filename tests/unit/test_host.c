/* A container's limits, in the forms of the kernel's cgroup-v2.rst and sched-bwc.rst. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "kernels/core/host.h"
#include "tests/unit/test.h"

static void write_file(const char *folder, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "we");
    REQUIRE(file != NULL);
    fputs(text, file);
    fclose(file);
}

static int cores_with(const char *folder, const char *name, const char *text) {
    write_file(folder, name, text);
    return host_cgroup_cores(folder);
}

TEST(host, a_cpu_limit_counts_in_whole_cores) {
    const char *folder = test_directory();
    CU_ASSERT_EQUAL(host_cgroup_cores(folder), INT_MAX);
    CU_ASSERT_EQUAL(cores_with(folder, "cpu.max", "max 100000\n"), INT_MAX);
    CU_ASSERT_EQUAL(cores_with(folder, "cpu.max", "450000 100000\n"), 4);
    CU_ASSERT_EQUAL(cores_with(folder, "cpu.max", "50000 100000\n"), 1);
    CU_ASSERT_EQUAL(cores_with(folder, "cpu.max", ""), INT_MAX);
}

TEST(host, so_does_that_of_the_older_cgroups) {
    const char *folder = test_directory();
    char inner[PATH_MAX];
    snprintf(inner, sizeof inner, "%s/cpu", folder);
    REQUIRE(mkdir(inner, 0700) == 0);
    write_file(inner, "cpu.cfs_period_us", "50000\n");
    CU_ASSERT_EQUAL(cores_with(folder, "cpu/cpu.cfs_quota_us", "-1\n"), INT_MAX);
    CU_ASSERT_EQUAL(cores_with(folder, "cpu/cpu.cfs_quota_us", "400000\n"), 8);
}
