// The kernels that check and time other kernels. Those that loop work with any launch shape.

#include "portable.cuh"

using portable::Index;
using Word = unsigned long long;
using Chunk = portable::Vector<Word, 2>;

constexpr int kMostBands = 16;  // as in tolerance.py

// What the checks found in one buffer. support.py has the same fields in the same order.
struct Tally {
  Word wrong, nans, unwritten, stray, first_inverted, guard_bytes, checksum;
  // Values that are within the atol of a band above their own, and the first of each band's.
  Word borrowed[kMostBands], first_borrowed_inverted[kMostBands];
};

// The atol of magnitudes from `least` up. Bands come largest first, and the last starts at 0.
struct Band {
  double least, atol;
};

PORTABLE_INLINE Index first_item() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }
PORTABLE_INLINE Index item_step() { return Index(gridDim.x) * blockDim.x; }

PORTABLE_INLINE void add(Word* total, Word amount) {
  if (amount) atomicAdd(total, amount);
}

PORTABLE_INLINE Word scrambled(Word value) {
  value = (value ^ value >> 32) * 0xd1342543de82ef95ull;
  return value ^ value >> 29;
}

extern "C" __global__ void fill(Word* words, Index count, Word pattern) {
  for (Index i = first_item(); i < count; i += item_step()) words[i] = pattern;
}

extern "C" __global__ void fill_noise(Word* words, Index count) {
  for (Index i = first_item(); i < count; i += item_step()) words[i] = scrambled(scrambled(i + 1));
}

// A guard zone lies on either side of `inside` bytes, and must still hold the pattern.
extern "C" __global__ void check_guards(const unsigned char* block, Index guard, Index inside,
                                        Word pattern, Tally* tally) {
  Word changed = 0;
  for (Index i = first_item(); i < 2 * guard; i += item_step()) {
    const Index at = i < guard ? i : i + inside;
    changed += block[at] != static_cast<unsigned char>(pattern >> at % 8 * 8);
  }
  add(&tally->guard_bytes, changed);
}

// Each word is scrambled with its place, so neither a swap nor a pair of sign flips cancels out.
extern "C" __global__ void checksum(const Chunk* chunks, Index count, Tally* tally) {
  Word sum = 0;
  for (Index i = first_item(); i < count; i += item_step()) {
    const Chunk chunk = chunks[i];
    sum += scrambled(scrambled(chunk.item[0] + 2 * i) + chunk.item[1]);
  }
  for (int distance = portable::kWarpSize / 2; distance; distance /= 2) {
    sum += portable::shuffle_down(sum, distance);
  }
  if (threadIdx.x % portable::kWarpSize == 0) add(&tally->checksum, sum);
}

// The value that the bits of a float64, float32 or float16 stand for.
template <typename Real, typename Bits>
PORTABLE_INLINE Real reinterpreted(Bits bits) {
  union {
    Bits bits;
    Real value;
  } both{bits};
  return both.value;
}
PORTABLE_INLINE double value_of(Word bits) { return reinterpreted<double>(bits); }
PORTABLE_INLINE double value_of(unsigned bits) { return reinterpreted<float>(bits); }
PORTABLE_INLINE double value_of(unsigned short bits) {
  const unsigned widened = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
  const bool finite = (bits & 0x7c00) != 0x7c00;
  return finite ? value_of(widened) * 0x1p112 : value_of(widened | 0x7f800000u);
}
PORTABLE_INLINE double value_of(unsigned char bits) { return bits; }

// `want` holds the poison where nothing may be written. A negative atol asks for equal bits.
// `partner` is 1 for complex numbers, whose larger part picks the band of both.
template <typename Bits, bool Bfloat = false>
__global__ void compare(const Bits* got, const Bits* want, Index count, Word pattern, double rtol,
                        double atol, const Band* bands, int partner, Tally* tally) {
  const Bits poison = Bits(pattern);
  const auto number = [](Bits bits) {
    return Bfloat ? value_of(unsigned(bits) << 16) : value_of(bits);
  };
  Word wrong = 0, nans = 0, unwritten = 0, stray = 0, first_inverted = 0;
  for (Index i = first_item(); i < count; i += item_step()) {
    const Bits got_bits = got[i], want_bits = want[i];
    if (got_bits == want_bits) continue;
    const double value = number(got_bits), wanted = number(want_bits);
    if (want_bits == poison) {
      ++stray;
    } else if (got_bits == poison) {
      ++unwritten;
    } else if (atol >= 0 && value != value) {
      ++nans;
    } else if (atol < 0 || wanted - wanted != 0) {
      ++wrong;
    } else {
      const double excess = fabs(value - wanted) - rtol * fabs(wanted);
      const double size = bands ? fmax(fabs(wanted), fabs(number(want[i ^ partner]))) : 0;
      int band = 0;
      while (bands && size < bands[band].least) ++band;
      if (excess <= (size > 0 ? bands[band].atol : atol)) continue;
      do --band;
      while (band >= 0 && excess > bands[band].atol);
      if (band >= 0) {
        atomicAdd(&tally->borrowed[band], Word(1));
        atomicMax(&tally->first_borrowed_inverted[band], ~Word(i));
        continue;
      }
      ++wrong;
    }
    if (!first_inverted) first_inverted = ~Word(i);
  }
  add(&tally->wrong, wrong);
  add(&tally->nans, nans);
  add(&tally->unwritten, unwritten);
  add(&tally->stray, stray);
  if (first_inverted) atomicMax(&tally->first_inverted, first_inverted);
}

// Pushes everything else out of the L2 cache. It reads, since lines that it wrote would be written
// back during the timed kernel and be charged to it. The store only keeps the loads alive.
extern "C" __global__ void flush(Chunk* chunks, Index count) {
  Word seen = 0;
  for (Index i = first_item(); i < count; i += item_step()) {
    const Chunk chunk = chunks[i];
    seen ^= chunk.item[0] ^ chunk.item[1];
  }
  if (seen == 1) chunks[0].item[0] = seen;
}

template <int Items>
__global__ void copy(Chunk* __restrict__ to, const Chunk* __restrict__ from) {
  const Index first = Index(blockIdx.x) * blockDim.x * Items + threadIdx.x;
  Chunk held[Items];
  for (int i = 0; i < Items; ++i) held[i] = from[first + i * blockDim.x];
  for (int i = 0; i < Items; ++i) to[first + i * blockDim.x] = held[i];
}

// Independent chains of fused multiply-adds, enough to fill a pipeline and to hide the loop.
// support.py knows how many make a round. The sums only keep the work alive.
template <typename Real>
__global__ void multiply_add(Real* sums, int rounds, Real factor, Real term) {
  constexpr int kChains = 8, kLinks = 32;
  Real chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = Real(threadIdx.x + i);
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int link = 0; link < kLinks; ++link) {
#pragma unroll
      for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * factor + term;
    }
  }
  Real sum = 0;
  for (int i = 0; i < kChains; ++i) sum += chains[i];
  sums[first_item()] = sum;
}

// It takes an argument, as every real launch does.
extern "C" __global__ void nothing(Word) {}

// Holds the queue until the host has put `ticket` into mailbox[0]. If that takes too long, it
// says so in mailbox[1] and lets go.
extern "C" __global__ void gate(volatile unsigned* mailbox, unsigned ticket, int patience) {
  while (mailbox[0] < ticket) {
    if (--patience < 0) {
      mailbox[1] = 1;
      return;
    }
  }
}
