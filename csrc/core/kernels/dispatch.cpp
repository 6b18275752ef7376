#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/x86.hpp"

#ifdef FASTFRAMES_X86
#include <cpuid.h>
#elif defined(FASTFRAMES_NEON) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace fastframes {

extern const Kernels kNeonKernels;

namespace {

#ifdef FASTFRAMES_X86
constexpr Kernels kAvx2{"avx2",           same_bytes,        avx2::diff,        avx2::patch,
                        avx2::patch_runs, avx2::measure,     avx2::fill_across, avx2::fill_down,
                        avx2::expand_lz4, avx2::emit,        avx2::fence,       avx2::split,
                        avx2::join,       avx2::emit_joined, avx2::crc32c,      avx2::keyed_sum,
                        &kAvx2Planes,     &kAvx2Pixels};
constexpr Kernels kAvx512{
    "avx512",           avx512::same,        avx512::diff,        avx512::patch,
    avx512::patch_runs, avx512::measure,     avx512::fill_across, avx512::fill_down,
    avx2::expand_lz4,   avx512::emit,        avx2::fence,         avx512::split,
    avx512::join,       avx512::emit_joined, avx512::crc32c,      avx2::keyed_sum,
    &kAvx512Planes,     &kAvx512Pixels};

// Not every Clang's __builtin_cpu_supports knows it.
bool has_f16c() {
  unsigned unused, features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) && (features & bit_F16C);
}

// AMD's cores before Zen 3 take up to hundreds of cycles for a pext.
const Kernels* avx2_for_this_cpu() {
  if (!__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h")) return &kAvx2;
  static PlaneKernels planes = kAvx2Planes;
  static Kernels set = kAvx2;
  planes.pack = avx2::pack_without_pext;
  set.planes = &planes;
  return &set;
}
#endif

std::vector<const Kernels*> detect() {
  std::vector<const Kernels*> sets;
#ifdef FASTFRAMES_X86
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") && has_f16c()) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi") &&
        __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vpopcntdq") &&
        __builtin_cpu_supports("gfni") && __builtin_cpu_supports("vpclmulqdq")) {
      sets.push_back(&kAvx512);
    }
    sets.push_back(avx2_for_this_cpu());
  }
#elif defined(FASTFRAMES_NEON) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_CRC32) sets.push_back(&kNeonKernels);
#elif defined(FASTFRAMES_NEON)
  sets.push_back(&kNeonKernels);  // Every Arm Mac has the CRC instructions.
#endif
  sets.push_back(&kPortableKernels);
  return sets;
}

std::atomic<const Kernels*> selected{available_kernels(0)};

}  // namespace

const Kernels& kernels() { return *selected.load(std::memory_order_relaxed); }

const Kernels* available_kernels(size_t index) {
  static const std::vector<const Kernels*> sets = detect();
  return index < sets.size() ? sets[index] : nullptr;
}

void select_kernels(const char* name) {
  std::string choices;
  for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
    if (std::string(set->name) == name) {
      selected = set;
      return;
    }
    choices += (i ? ", " : "") + std::string(set->name);
  }
  throw std::invalid_argument("FASTFRAMES_SIMD is '" + std::string(name) +
                              "', but this CPU runs only: " + choices);
}

}  // namespace fastframes
