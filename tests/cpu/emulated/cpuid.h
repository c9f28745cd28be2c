/* Stands in for the compiler's header, and gives the processor every feature. */
#ifndef CVY_TESTS_EMULATED_CPUID_H
#define CVY_TESTS_EMULATED_CPUID_H

// NOLINTBEGIN(bugprone-reserved-identifier)
#define bit_F16C 1U
#define __builtin_cpu_supports(feature) 1
#define __get_cpuid(leaf, a, b, c, d) (*(a) = *(b) = *(c) = *(d) = ~0U)
#define __get_cpuid_count(leaf, subleaf, a, b, c, d) __get_cpuid(leaf, a, b, c, d)
// NOLINTEND(bugprone-reserved-identifier)

#endif
