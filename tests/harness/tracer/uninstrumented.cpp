// Variants that run uninstrumented code, and control variants that do not. This file links against
// library.cpp.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <list>
#include <memory_resource>
#include <thread>

#include "cells.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

extern "C" void shared_store(int* cell);
extern "C" void static_store(int* cell);
extern "C" void shared_start_idle_thread();

namespace layerprof {
namespace {

struct uninstrumented_t : cells_t {
  using cells_t::cells_t;

  void (*volatile shared_pointer)(int*) = shared_store;
  void (*volatile static_pointer)(int*) = static_store;
  char* (*volatile libc_pointer)(char*, const char*) = std::strcpy;
  std::atomic<int> pool_state = 0;
  std::pmr::unsynchronized_pool_resource resource;
  std::pmr::memory_resource* volatile resource_pointer = &resource;

  void set_up() override {
    cells_t::set_up();
    // Uninstrumented code in set_up() must not be attributed to the traced call.
    shared();
    archive();
    sort();
    std::thread([] {}).join();
    shared_start_idle_thread();
#ifdef __x86_64__
    streaming();
    assembly();
#endif
    std::thread([this] {
      pool_state.wait(0);
      cells[0] = 1;
      pool_state = 2;
    }).detach();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }

  char* get_text() { return reinterpret_cast<char*>(cells.data()); }

  void plain() {
    run_in_parallel([&] { cells[size_t{64} * get_thread()] = pool_state.load(); });
  }

  void harmless() {
    run_in_parallel([&] {
      try {
        throw std::runtime_error("thrown");
      } catch (const std::exception& error) {
        std::printf("%s %f\n", error.what(), std::exp(omp_get_wtime()));
      }
      asm volatile("" : "+m"(cells[get_thread()]) : : "memory");
    });
    std::cout << params.positive("absent", 1)
              << std::chrono::steady_clock::now().time_since_epoch().count() << '\n';
  }

  void racy_strlen() {
    run_in_parallel([&] { cells[get_thread()] = static_cast<int>(std::strlen(get_text())); });
  }

  void racy_frexp() {
    run_in_parallel(
        [&] { cells[1 + get_thread()] = std::frexp(get_thread(), cells.data()) > 0 ? 1 : 0; });
  }

  void racy_short_copy() {
    run_in_parallel([&] { std::copy_n(&cells[64], 4, cells.data()); });
  }

  void racy_short_fill() {
    run_in_parallel([&] { std::fill_n(get_text(), 16, 'a'); });
  }

  void racy_before_library() {
    run_in_parallel([&] { ++cells[0], shared_store(&cells[1 + get_thread()]); });
  }

  void shared() { shared_store(cells.data()); }
  void archive() { static_store(cells.data()); }
  void shared_by_pointer() {
    run_in_parallel([&] { shared_pointer(cells.data()); });
  }
  void archive_by_pointer() { static_pointer(cells.data()); }
  void libc_by_pointer() { libc_pointer(get_text(), "text"); }
  void sort() {
    std::qsort(cells.data(), 8, sizeof(int), [](const void*, const void*) { return 0; });
  }
  void list() { cells[0] = std::list<int>(cells.begin(), cells.end()).back(); }

  void virtual_call() { resource_pointer->deallocate(resource_pointer->allocate(8), 8); }

  void pool() {
    pool_state = 1;
    pool_state.notify_all();
    while (pool_state != 2) continue;
  }

#ifdef __x86_64__
  void streaming() {
    run_in_parallel([&] { _mm_stream_si32(cells.data(), 1); });
  }
  void assembly() { asm volatile("incl %0" : "+m"(cells[0])); }
  void assembly_in_registers() { asm volatile("pause; lea 1(%q0), %0" : "+r"(cells[0])); }
  [[gnu::target("avx2")]] void masked() {
    _mm256_maskstore_epi32(cells.data(), _mm256_set1_epi32(cells[9]), _mm256_set1_epi32(1));
  }
  void half_store() {
    _mm_storeh_pi(reinterpret_cast<__m64*>(cells.data()),
                  _mm_set1_ps(static_cast<float>(cells[9])));
  }
  [[gnu::target("avx")]] void folded_load() {
    const __m128 vector = _mm_set1_ps(static_cast<float>(cells[9]));
    const auto* scalar = reinterpret_cast<const float*>(&cells[1]);
    cells[0] = _mm_cvtss_si32(_mm_movehl_ps(vector, _mm_add_ps(vector, _mm_broadcast_ss(scalar))));
  }
  [[gnu::target("avx2")]] void gather() {
    cells[0] = _mm_cvtsi128_si32(_mm_i32gather_epi32(cells.data(), _mm_set1_epi32(cells[9]), 4));
  }
#endif
};

#define VARIANT(name) {#name, &uninstrumented_t::name}

const bool added = add_workload<uninstrumented_t>("uninstrumented", {},
                                                  {
                                                      VARIANT(plain),
                                                      VARIANT(harmless),
                                                      VARIANT(racy_strlen),
                                                      VARIANT(racy_frexp),
                                                      VARIANT(racy_short_copy),
                                                      VARIANT(racy_short_fill),
                                                      VARIANT(racy_before_library),
                                                      VARIANT(shared),
                                                      VARIANT(archive),
                                                      VARIANT(shared_by_pointer),
                                                      VARIANT(archive_by_pointer),
                                                      VARIANT(libc_by_pointer),
                                                      VARIANT(sort),
                                                      VARIANT(list),
                                                      VARIANT(virtual_call),
                                                      VARIANT(pool),
#ifdef __x86_64__
                                                      VARIANT(streaming),
                                                      VARIANT(assembly),
                                                      VARIANT(assembly_in_registers),
                                                      VARIANT(masked),
                                                      VARIANT(gather),
                                                      VARIANT(half_store),
                                                      VARIANT(folded_load),
#endif
                                                  });

}  // namespace
}  // namespace layerprof
