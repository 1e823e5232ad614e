// Hopper's own instructions, for sm_90a: barriers that count bytes, the tensor memory accelerator
// (TMA), and matrix products by a warpgroup of 128 threads (wgmma).

#ifndef HOPPER_CUH
#define HOPPER_CUH

#include "portable.cuh"

namespace hopper {

constexpr int kGroupThreads = 128;

// An address in the block's shared memory.
using Shared = unsigned;

PORTABLE_INLINE Shared shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

PORTABLE_INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// True in one thread of the warp. The compiler knows that, and keeps its operands uniform.
PORTABLE_INLINE bool elected() {
  unsigned chosen;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(chosen));
  return chosen;
}

// A warpgroup gives up registers, or takes those that others gave up.
template <int Registers>
PORTABLE_INLINE void shrink_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
PORTABLE_INLINE void grow_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Eight bytes of shared memory. A phase ends once all have arrived, and all expected bytes too.
struct Barrier {
  Shared at;

  PORTABLE_INLINE void start(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(at), "r"(arrivals) : "memory");
  }

  // After start(), and before the barrier that lets others use it.
  static PORTABLE_INLINE void publish() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::
                     : "memory");
  }

  PORTABLE_INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes)
                 : "memory");
  }

  PORTABLE_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(at) : "memory");
  }

  // At the same barrier of a block in the cluster.
  PORTABLE_INLINE void arrive_in(unsigned rank) const {
    asm volatile(
        "{.reg .b32 theirs; mapa.shared::cluster.u32 theirs, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [theirs];}" ::"r"(at),
        "r"(rank)
        : "memory");
  }

  // Until a phase of this parity has ended. A new barrier has just ended an odd one.
  PORTABLE_INLINE void wait(unsigned parity) const {
    asm volatile(
        "{.reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
        "@!ended bra again;}" ::"r"(at),
        "r"(parity)
        : "memory");
  }
};

// A matrix in global memory and the box that one copy moves. Pass it as a __grid_constant__
// argument. What lies outside the matrix reads as 0, and is not written.
struct alignas(64) TensorMap {
  unsigned char opaque[128];

  PORTABLE_INLINE void prefetch() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory");
  }

  PORTABLE_INLINE void load(Shared to, int row, int column, Barrier landed) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
        "l"(this), "r"(column), "r"(row), "r"(landed.at)
        : "memory");
  }

  // To the same place, and the same barrier, in each block whose rank's bit is set.
  PORTABLE_INLINE void load_for(unsigned short ranks, Shared to, int row, int column,
                                Barrier landed) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
        "l"(this), "r"(column), "r"(row), "r"(landed.at), "h"(ranks)
        : "memory");
  }

  PORTABLE_INLINE void store(Shared from, int row, int column) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
        "cp.async.bulk.commit_group;" ::"l"(this),
        "r"(column), "r"(row), "r"(from)
        : "memory");
  }
};

// Until all but this thread's last few stores have read their shared memory.
template <int Pending>
PORTABLE_INLINE void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Lets the TMA see what this thread wrote to shared memory.
PORTABLE_INLINE void publish_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A warp writes 16 x 16 values of 16 bits, from pairs that lie as the sums of a wgmma do. Lane l
// gives the address of the eight values from column l / 16 * 8 on, in row l % 16.
PORTABLE_INLINE void store_square(Shared to, const unsigned (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

// How wgmma finds rows of 128 bytes that the TMA has swizzled: groups of 8 lie 1,024 bytes apart.
PORTABLE_INLINE unsigned long long operand(Shared at) {
  return (at & 0x3ffff) >> 4 | 1ull << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

PORTABLE_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
PORTABLE_INLINE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int Pending>
PORTABLE_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a use of the sums to before this point.
template <int Count>
PORTABLE_INLINE void pin(float (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// An instruction must spell out its registers. These macros do so, for 32 more columns each.
// clang-format off
#define HOPPER_TEXT_32 "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18"
#define HOPPER_TEXT_64 HOPPER_TEXT_32 \
  ",%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34"
#define HOPPER_TEXT_96 HOPPER_TEXT_64 \
  ",%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50"
#define HOPPER_TEXT_128 HOPPER_TEXT_96 \
  ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define HOPPER_TEXT_160 HOPPER_TEXT_128 \
  ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82"
#define HOPPER_TEXT_192 HOPPER_TEXT_160 \
  ",%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define HOPPER_TEXT_224 HOPPER_TEXT_192 \
  ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114"
#define HOPPER_TEXT_256 HOPPER_TEXT_224 \
  ",%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define HOPPER_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define HOPPER_16(i) HOPPER_4(i), HOPPER_4(i + 4), HOPPER_4(i + 8), HOPPER_4(i + 12)
#define HOPPER_SUMS_32 HOPPER_16(0)
#define HOPPER_SUMS_64 HOPPER_SUMS_32, HOPPER_16(16)
#define HOPPER_SUMS_96 HOPPER_SUMS_64, HOPPER_16(32)
#define HOPPER_SUMS_128 HOPPER_SUMS_96, HOPPER_16(48)
#define HOPPER_SUMS_160 HOPPER_SUMS_128, HOPPER_16(64)
#define HOPPER_SUMS_192 HOPPER_SUMS_160, HOPPER_16(80)
#define HOPPER_SUMS_224 HOPPER_SUMS_192, HOPPER_16(96)
#define HOPPER_SUMS_256 HOPPER_SUMS_224, HOPPER_16(112)
#define HOPPER_WGMMA(n, type, text, ...)                                                  \
  asm volatile("{.reg .pred add; setp.ne.b32 add, %2, 0;"                                 \
               "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type            \
               " {" text "}, %0, %1, add, 1, 1, 0, 0;}"                                   \
               : "+l"(a), "+l"(b), "+r"(add), __VA_ARGS__)
#define HOPPER_WIDTH(n, text, ...)                                                        \
  if constexpr (Count == n / 2 && Bfloat) HOPPER_WGMMA(n, "bf16", text, __VA_ARGS__);     \
  if constexpr (Count == n / 2 && !Bfloat) HOPPER_WGMMA(n, "f16", text, __VA_ARGS__)
// clang-format on

// Starts sums = a b^T, or adds it, for 64 rows of a and 2 * Count of b, with 16 values each. Warp w
// of the group has rows 16 w to 16 w + 15. Sum i of its lane l is that of
//   row l / 4 + i / 2 % 2 * 8,  column i / 4 * 8 + l % 4 * 2 + i % 2.
template <bool Bfloat, int Count>
PORTABLE_INLINE void multiply(float (&sums)[Count], unsigned long long a, unsigned long long b,
                              int add) {
  static_assert(Count % 16 == 0 && Count <= 128, "the width is a multiple of 32, up to 256");
  HOPPER_WIDTH(32, HOPPER_TEXT_32, HOPPER_SUMS_32);
  HOPPER_WIDTH(64, HOPPER_TEXT_64, HOPPER_SUMS_64);
  HOPPER_WIDTH(96, HOPPER_TEXT_96, HOPPER_SUMS_96);
  HOPPER_WIDTH(128, HOPPER_TEXT_128, HOPPER_SUMS_128);
  HOPPER_WIDTH(160, HOPPER_TEXT_160, HOPPER_SUMS_160);
  HOPPER_WIDTH(192, HOPPER_TEXT_192, HOPPER_SUMS_192);
  HOPPER_WIDTH(224, HOPPER_TEXT_224, HOPPER_SUMS_224);
  HOPPER_WIDTH(256, HOPPER_TEXT_256, HOPPER_SUMS_256);
}

}  // namespace hopper

#endif  // HOPPER_CUH
