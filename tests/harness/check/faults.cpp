// Variants that misbehave, each after it has computed the correct result.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>

#include "layers/fc/fc_layer.hpp"

namespace layerprof {
namespace {

template <class Fault>
bool add_faulty_variant(const char* name, Fault /*fault*/) {
  return add_variant<fc_layer_t>(function_t::calc_grads, name, []<class T>(fc_layer_t<T>& layer) {
    find_reference(layer.type(), function_t::calc_grads).template kernel<T>()(layer);
    Fault{}(layer);
  });
}

const std::array added = {
    add_faulty_variant("first", [](auto&) {}),
    add_faulty_variant("crashes", [](auto&) { std::raise(SIGSEGV); }),
    add_faulty_variant("crashes_later",
                       [](auto&) {
                         if (static int calls = 0; ++calls > 2) std::abort();
                       }),
    add_faulty_variant("hangs", [](auto&) { pause(); }),
    add_faulty_variant("exits",
                       [](auto&) {
                         std::puts("last output");
                         std::exit(0);
                       }),
    add_faulty_variant("throws", [](auto&) { throw std::runtime_error("exception message"); }),
    add_faulty_variant("prints", [](auto&) { std::printf("error\tmessage=%100000d\n\n", 1); }),
    add_faulty_variant("reads_stdin", [](auto&) { std::getchar(); }),
    add_faulty_variant("wrong_element", [](auto& layer) { layer.grads_out(1, 2) += 1; }),
    add_faulty_variant("overruns",
                       [](auto& layer) { layer.grads_out[layer.grads_out.size()] = 1; }),
    add_faulty_variant("underruns", [](auto& layer) { layer.grads_out.data()[-1] = 1; }),
    add_faulty_variant(
        "corrupts_heap",
        [](auto& layer) { std::memset(layer.grads_out.row(layer.batch()), 1, 1 << 20); }),
    add_faulty_variant("writes_input", [](auto& layer) { layer.weights[3] = 0; }),
    add_faulty_variant("races",
                       [](auto& layer) {
                         volatile auto& first = layer.grads_out[0];
#pragma omp parallel
                         first = first + 0;
                       }),
    add_faulty_variant("last", [](auto&) {}),
};

}  // namespace
}  // namespace layerprof
