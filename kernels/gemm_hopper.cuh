// gemm.cu's path for sm_90a. Blocks stay, and take task after task. One thread of each is the
// producer: it has the TMA fill a ring of stages with tiles of a and b. Warpgroups of consumers
// multiply those, each for its own rows of the tile. So the next task's loads overlap the stores.
//
// The blocks of a cluster take neighbouring tiles. Each loads a share of the operand that they have
// in common, for all of them.

#ifndef GEMM_HOPPER_CUH
#define GEMM_HOPPER_CUH

#include "gemm_work.cuh"
#include "hopper.cuh"

namespace product {

using hopper::Barrier;
using hopper::Shared;
using hopper::TensorMap;

enum class Epilogue { direct, tma, deferred };

constexpr Epilogue kEpilogue = Epilogue::epilogue;
constexpr bool kStoresByTma = kEpilogue != Epilogue::direct;
constexpr int kWarps = warps, kGroups = kWarps / 4;  // of consumers
constexpr int kThreads = (kGroups + 1) * hopper::kGroupThreads;
constexpr int kClusterM = cluster_m, kClusterN = cluster_n, kCluster = kClusterM * kClusterN;
constexpr int kSlabs = kTileM / kGroups / 64;  // of 64 rows, for each group

constexpr int kRowBytes = 128;
constexpr int kBytesOfA = kTileM * kRowBytes, kStageBytes = kBytesOfA + kTileN * kRowBytes;
// A warp hands c to the TMA in boxes of 16 rows, and fills one while the other leaves.
constexpr int kBoxColumns = kTileN % 64 ? 32 : 64, kBoxBytes = 16 * kBoxColumns * 2;
constexpr int kBoxesAcross = kTileN / kBoxColumns, kBoxes = kSlabs * kBoxesAcross;

static_assert(kTileK * 2 == kRowBytes, "a row of a stage is as long as the swizzle");
static_assert(kSlabs * kGroups * 64 == kTileM, "each warpgroup takes whole slabs");
static_assert(!kStoresByTma || kSplit == 1, "parts of a sum are written directly");

using Tasks = Order<kTileM * kClusterM, kTileN * kClusterN>;
using Slabs = float[kSlabs][kTileN / 2];

// The ring, and a place in it. Shared memory holds the stages, the boxes, and then the barriers.
struct Ring {
  Shared start;
  unsigned stage = 0, parity = 0;

  PORTABLE_INLINE Shared tiles() const { return start + stage * kStageBytes; }
  PORTABLE_INLINE Shared box(int n) const { return start + kStages * kStageBytes + n * kBoxBytes; }
  PORTABLE_INLINE Barrier full() const { return {box(kStoresByTma * 2 * kWarps) + 16 * stage}; }
  PORTABLE_INLINE Barrier empty() const { return {full().at + 8}; }

  PORTABLE_INLINE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
};

// A block's place in its cluster.
PORTABLE_INLINE int rank_down() { return blockIdx.x % kClusterM; }
PORTABLE_INLINE int rank_across() { return blockIdx.x / kClusterM % kClusterN; }

template <typename Work>
PORTABLE_INLINE void each_task(const Tasks& tasks, Work work) {
#pragma unroll 1
  for (unsigned n = blockIdx.x / kCluster; n < tasks.count(); n += gridDim.x / kCluster) {
    Task task = tasks[n];
    task.row += rank_down() * kTileM;
    task.column += rank_across() * kTileN;
    work(task);
  }
}

// Loads this block's share of a tile, for the Sharers blocks whose ranks lie Step apart.
template <int Rows, int Sharers, int Step>
PORTABLE_INLINE void load_tile(const TensorMap& map, int share, Shared to, int row, int step,
                               Barrier full) {
  static_assert(Sharers <= 2, "larger clusters leave multiprocessors idle");
  if constexpr (Sharers == 1) return map.load(to, row, step * kTileK, full);
  const int ahead = share * (Rows / Sharers), first_rank = blockIdx.x % kCluster - share * Step;
  map.load_for((1 | 1 << Step) << first_rank, to + ahead * kRowBytes, row + ahead, step * kTileK,
               full);
}

PORTABLE_INLINE void produce(const TensorMap& a, const TensorMap& b, const Tasks& tasks,
                             Ring ring) {
  each_task(tasks, [&](const Task& task) {
#pragma unroll 1
    for (int step = task.first_step; step < task.end_step; ++step, ring.advance()) {
      ring.empty().wait(ring.parity ^ 1);
      ring.full().arrive_expecting(kStageBytes);
      load_tile<kTileM, kClusterN, kClusterM>(a, rank_across(), ring.tiles(), task.row, step,
                                              ring.full());
      load_tile<kTileN, kClusterM, 1>(b, rank_down(), ring.tiles() + kBytesOfA, task.column, step,
                                      ring.full());
    }
  });
  // A block must not end while others may still arrive at its barriers.
  for (int n = 0; n < kStages && kCluster > 1; ++n, ring.advance()) {
    ring.empty().wait(ring.parity ^ 1);
  }
}

// The first of a warp's 16 rows in one of its group's slabs.
PORTABLE_INLINE int first_row(int warp, int slab) {
  return (warp / 4 * kSlabs + slab) * 64 + warp % 4 * 16;
}

// A warp's results, rounded, on their way through the TMA. They take half the sums' registers.
struct Outbox {
  const TensorMap& c;
  Ring ring;
  int warp, lane;
  int row = 0, column = 0, sent = kBoxes, turn = 0;
  unsigned pairs[kBoxes][kBoxColumns / 16][4];

  PORTABLE_INLINE void take(const Slabs& sums, const Task& task) {
    row = task.row, column = task.column, sent = 0;
#pragma unroll
    for (int n = 0; n < kSlabs * kTileN / 4; ++n) {
      const float* const two = sums[n / (kTileN / 4)] + n % (kTileN / 4) * 2;
      pairs[n / (kBoxColumns / 4)][n / 4 % (kBoxColumns / 16)][n % 4] =
          matrix::rounded_pair<kBfloat>(two[0], two[1]);
    }
  }

  // Up to `count` more boxes. Registers can only be picked by constants, hence the loop over all.
  PORTABLE_INLINE void send(int count) {
    const int first = sent;
    if (first == kBoxes) return;
    sent = min(first + count, kBoxes);
#pragma unroll
    for (int n = 0; n < kBoxes; ++n) {
      if (n >= first && n < sent) send_box(n);
    }
  }

  PORTABLE_INLINE void send_box(int n) {
    const Shared box = ring.box(2 * warp + (turn ^= 1));
    if (lane == 0) hopper::await_stores<1>();
    portable::sync_warp();
#pragma unroll
    for (int square = 0; square < kBoxColumns / 16; ++square) {
      const unsigned plain = lane % 16 * kBoxColumns * 2 + (2 * square + lane / 16) * 16;
      const unsigned swizzle = plain / 128 % (kBoxColumns / 8) * 16;
      hopper::store_square(box + (plain ^ swizzle), pairs[n][square]);
    }
    hopper::publish_writes();
    portable::sync_warp();
    if (lane == 0) {
      c.store(box, row + first_row(warp, n / kBoxesAcross),
              column + n % kBoxesAcross * kBoxColumns);
    }
  }
};

struct Consumer {
  Ring ring;
  int warp, lane;

  PORTABLE_INLINE void release(Barrier empty) const {
    if (lane < kCluster) kCluster > 1 ? empty.arrive_in(lane) : empty.arrive();
  }

  PORTABLE_INLINE void start_step(Slabs& sums, bool add) {
    ring.full().wait(ring.parity);
    const auto a = hopper::operand(ring.tiles() + warp / 4 * kSlabs * 64 * kRowBytes);
    const auto b = hopper::operand(ring.tiles() + kBytesOfA);
    hopper::begin_products();
#pragma unroll
    for (int along = 0; along < kRowBytes / 16; along += 2) {  // Operands count 16 bytes.
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        hopper::multiply<kBfloat>(sums[slab], a + slab * 64 * kRowBytes / 16 + along, b + along,
                                  add || along > 0);
      }
    }
    hopper::commit_products();
  }

  // A stage is released while the next one is being multiplied.
  PORTABLE_INLINE void multiply(Slabs& sums, const Task& task, Outbox& outbox) {
    Barrier last{};
#pragma unroll 1
    for (int step = task.first_step; step < task.end_step; ++step, ring.advance()) {
      start_step(sums, step > task.first_step);
      hopper::await_products<1>();
      if (step > task.first_step) release(last);
      if constexpr (kEpilogue == Epilogue::deferred) outbox.send(1);
      last = ring.empty();
    }
    hopper::await_products<0>();
#pragma unroll
    for (auto& slab : sums) hopper::pin(slab);
    if (kSplit == 1 || task.first_step < task.end_step) release(last);
  }

  PORTABLE_INLINE void store_directly(const Slabs& sums, const Task& task, const Result& c) const {
    const bool summed = kSplit == 1 || task.first_step < task.end_step;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < kTileN / 2; i += 2) {
        const matrix::Place at = matrix::in_sums(lane, i);
        c.put_pair(task.part, task.row + first_row(warp, slab) + at.row, task.column + at.column,
                   summed ? sums[slab][i] : 0, summed ? sums[slab][i + 1] : 0);
      }
    }
  }
};

PORTABLE_INLINE void start_barriers(Ring ring) {
  if (threadIdx.x < kStages) {
    ring.stage = threadIdx.x;
    ring.full().start(1);
    ring.empty().start(kWarps * kCluster);
    Barrier::publish();
  }
  kCluster > 1 ? hopper::sync_cluster() : __syncthreads();
}

PORTABLE_INLINE void on_hopper(const TensorMap& a, const TensorMap& b, const TensorMap& c,
                               const Result& result, int k, int band_rows) {
  // The swizzle repeats every 1,024 bytes.
  const Ring ring{(hopper::shared_address(portable::dynamic_shared<Bits>()) + 1023) & ~1023u};
  const int warp = portable::shuffle(threadIdx.x / 32, 0);  // Now the compiler knows it is uniform.
  if (warp == kWarps) a.prefetch(), b.prefetch();
  const Tasks tasks(result.m, result.n, k, band_rows);
  start_barriers(ring);

  if (warp >= kWarps) {
    if constexpr (kGroups > 1) hopper::shrink_to<kGroups == 2 ? 40 : 32>();
    if (warp == kWarps && hopper::elected()) produce(a, b, tasks, ring);
  } else {
    if constexpr (kGroups > 1) hopper::grow_to<kGroups == 2 ? 232 : 160>();
    if constexpr (kStoresByTma) c.prefetch();
    Consumer consumer{ring, warp, int(threadIdx.x % 32)};
    Outbox outbox{c, ring, warp, consumer.lane};
    Slabs sums;
    each_task(tasks, [&](const Task& task) {
      consumer.multiply(sums, task, outbox);
      if constexpr (!kStoresByTma) return consumer.store_directly(sums, task, result);
      if constexpr (kEpilogue == Epilogue::deferred) outbox.send(kBoxes);  // after a short sum
      outbox.take(sums, task);
      if constexpr (kEpilogue == Epilogue::tma) outbox.send(kBoxes);
    });
    if constexpr (kEpilogue == Epilogue::deferred) outbox.send(kBoxes);
    if constexpr (kStoresByTma) hopper::await_stores<0>();
  }
}

}  // namespace product

#endif  // GEMM_HOPPER_CUH
