#include <benchmark/benchmark.h>

#include <cstdlib>

static void Spin(benchmark::State& state) {
  const unsigned long steps = 1000 * std::atol(std::getenv("WORK"));
  unsigned long sum = 0;
  for (auto _ : state) {
    for (unsigned long n = 0; n < steps; n++) {
      sum = sum * 31 + n;
      benchmark::DoNotOptimize(sum);
    }
  }
}

BENCHMARK(Spin);
BENCHMARK_MAIN();
