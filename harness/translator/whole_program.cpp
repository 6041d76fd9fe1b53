// Translates an unchanged program from the moment at which this library is initialized, if it is
// preloaded with the variable LAYERPROF_TRANSLATOR set. That is a JSON object with `threads`,
// `report_directory` and the keys of parse_options.
//
// Each process writes a report when it exits, before each exec, and when translation fails. A
// report has the further members `ending` and `child_process_count`, from which the reader can
// tell whether every process was counted to its end.

#include <cstdlib>

#include "harness/translator/attach.hpp"
#include "harness/translator/files.hpp"
#include "harness/translator/options_json.hpp"
#include "harness/translator/report_json.hpp"

namespace layerprof::translator {
namespace {

const std::string* report_directory;  // never destroyed, since it is used after static destructors

void write_report(session_t& session, ending_t ending) {
  constexpr std::array ending_names = {"exit", "exec", "failure"};
  if (ending != ending_t::failure) session.update_profile();
  const std::string members =
      std::string(R"("ending":")") + ending_names[std::to_underlying(ending)] +
      R"(","child_process_count":)" + std::to_string(session.child_process_count) + ",";
  write_file(*report_directory + "/" + std::to_string(invoke(SYS_getpid)) + "-" +
                 std::to_string(get_nanoseconds()),
             format_report(session.build_report(), members));
  if (ending == ending_t::exec) session.reset_counts();  // in case the exec fails
}

options_t parse_configuration(const char* text) {
  const nlohmann::json request = nlohmann::json::parse(text);
  report_directory = new std::string(request.at("report_directory"));
  return parse_options(request, request.at("threads"));
}

[[gnu::constructor]] void translate_program_if_requested() {
  const char* text = std::getenv("LAYERPROF_TRANSLATOR");
  if (text == nullptr) return;
  start_session(parse_configuration(text), write_report);
  send_request(request_t::resume);
}

}  // namespace
}  // namespace layerprof::translator
