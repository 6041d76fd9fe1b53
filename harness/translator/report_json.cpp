// The JSON is written by hand, because a report is large and is formatted by the host.

#include "harness/translator/report_json.hpp"

#include <algorithm>
#include <utility>

namespace layerprof::translator {
namespace {

using count_field_t = std::pair<const char*, std::uint64_t counts_t::*>;

constexpr std::array count_fields = std::to_array<count_field_t>({
    {"instructions", &counts_t::instructions},
    {"spin_instructions", &counts_t::spin_instructions},
    {"accesses", &counts_t::accesses},
    {"l1_misses", &counts_t::l1_misses},
    {"l2_misses", &counts_t::l2_misses},
    {"l3_misses", &counts_t::l3_misses},
    {"conflict", &counts_t::conflict},
    {"true_sharing", &counts_t::true_sharing},
    {"false_sharing", &counts_t::false_sharing},
    {"streamed_sharing", &counts_t::streamed_sharing},
    {"branches", &counts_t::branches},
    {"branch_misses", &counts_t::branch_misses},
});
static_assert(count_fields.size() * sizeof(std::uint64_t) == sizeof(counts_t));

constexpr std::array failure_names = {"none",
                                      "unsupported_system",
                                      "attach_timeout",
                                      "unsupported_instruction",
                                      "unsupported_system_call",
                                      "fault",
                                      "child_process",
                                      "too_many_threads",
                                      "memory_limit",
                                      "timeout"};
static_assert(failure_names.size() == std::to_underlying(failure_t::timeout) + 1);

void append_string(std::string& text, std::string_view value) {
  text += '"';
  for (const char character : value) {
    if (character == '"' || character == '\\') text += '\\';
    text += static_cast<unsigned char>(character) < ' ' ? '?' : character;
  }
  text += '"';
}

// Appends the array of append_element(element) for each of `elements`. It omits an element for
// which nothing is appended.
template <class Range, class Append>
void append_array(std::string& text, const Range& elements, Append append_element) {
  text += '[';
  for (const auto& element : elements) {
    const size_t size = text.size();
    append_element(element);
    if (text.size() != size) text += ',';
  }
  if (text.back() == ',') text.pop_back();
  text += ']';
}

void append_counts(std::string& text, const counts_t& counts) {
  append_array(text, count_fields,
               [&](const count_field_t& field) { text += std::to_string(counts.*field.second); });
}

}  // namespace

std::string format_report(const report_t& report, std::string_view extra_members) {
  std::string text = "{";
  text += extra_members;
  if (report.failure != failure_t::none) {
    return text + R"("failure":")" + failure_names[std::to_underlying(report.failure)] +
           R"(","failure_detail":)" + std::to_string(report.failure_detail) + "}";
  }
  text += R"("elapsed_time":)" + std::to_string(report.elapsed_time);
  text += R"(,"busy_time":)" + std::to_string(report.busy_time);
  text += R"(,"modules":)";
  append_array(text, report.modules, [&](std::string_view path) { append_string(text, path); });
  text += R"(,"count_names":)";
  append_array(text, count_fields,
               [&](const count_field_t& field) { append_string(text, field.first); });
  text += R"(,"threads":)";
  append_array(text, report.threads, [&](const counts_t& counts) { append_counts(text, counts); });
  text += R"(,"sites":)";
  append_array(text, report.sites, [&](const site_t& site) {
    const auto is_zero = [&](const count_field_t& field) { return site.counts.*field.second == 0; };
    if (std::ranges::all_of(count_fields, is_zero)) return;
    text += "[" + std::to_string(site.module) + "," + std::to_string(site.address) + ",";
    append_counts(text, site.counts);
    text += ']';
  });
  return text + "}";
}

}  // namespace layerprof::translator
