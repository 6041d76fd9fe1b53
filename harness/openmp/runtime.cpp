#include "harness/openmp/runtime.hpp"

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "harness/observer/interposing.hpp"
#include "harness/openmp/loaded_module.hpp"

// The linker defines these around the section of FORWARDED_NAME.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] const char* __start_layerprof_forwarded[];
extern "C" [[gnu::visibility("hidden")]] const char* __stop_layerprof_forwarded[];
// NOLINTEND(bugprone-reserved-identifier)

namespace layerprof::openmp {
namespace {

// The resolved OpenMP functions of one module. Tables are never freed, because other threads may
// still read them.
struct binding_table_t {
  std::uintptr_t begin, end;     // the module's addresses
  std::vector<void*> functions;  // for each FORWARDED_NAME
  bool imports_openmp;
  const binding_table_t* next;
};

std::atomic<const binding_table_t*> binding_tables = nullptr;
thread_local const binding_table_t* current_table = nullptr;

void* find_in_any_runtime(const char* name) {
  return find_next_definition(name, {"libgomp", "libomp", "libiomp"});
}

// Looks up `name` in `module` and its dependencies. The result is never one of the interposing
// functions.
void* find_in_scope(const loaded_module_t& module, const char* name) {
  void* handle = module.path[0] != 0 ? dlopen(module.path, RTLD_NOLOAD | RTLD_LAZY) : nullptr;
  if (handle == nullptr) return nullptr;
  void* function = dlsym(handle, name);
  static const auto close = reinterpret_cast<int (*)(void*)>(dlsym(RTLD_NEXT, "dlclose"));
  close(handle);
  return function;
}

// What a module's relocations show of the runtime that serves one family of functions.
struct binding_info_t {
  loaded_module_t runtime;  // holds a function that the dynamic linker has bound already
  bool is_imported = false;
  bool is_lazy = false;  // some of them are not bound yet
};

binding_info_t read_binding_info(const loaded_module_t& module, bool for_llvm) {
  const loaded_module_t self = find_module(reinterpret_cast<void*>(read_binding_info));
  binding_info_t binding_info;
  for (const auto& [name, target] : module.list_imports()) {
    const bool is_gnu = name.starts_with("omp_") || name.starts_with("GOMP_");
    if (for_llvm ? !name.starts_with("__kmpc_") : !is_gnu) continue;
    binding_info.is_imported = true;
    if (module.contains(target)) {
      binding_info.is_lazy = true;
    } else if (!self.contains(target) && !binding_info.runtime) {
      binding_info.runtime = find_module(target);
    }
  }
  return binding_info;
}

// The dynamic linker searches the global scope as it is at the time of binding, and then the
// module's dependencies. A runtime that was loaded later does not affect a module that is bound.
void* resolve_natively(const loaded_module_t& module, const binding_info_t& binding_info,
                       const char* name) {
  if (void* function = binding_info.runtime ? find_in_scope(binding_info.runtime, name) : nullptr) {
    return function;
  }
  void* global = dlsym(RTLD_NEXT, name);
  const bool was_global_visible =
      global != nullptr && (binding_info.is_lazy || find_module(global).index < module.index);
  void* local = was_global_visible ? nullptr : find_in_scope(module, name);
  return local != nullptr ? local : global;
}

const binding_table_t* build_table(const loaded_module_t& module) {
  const binding_info_t gnu = read_binding_info(module, false);
  binding_info_t llvm = read_binding_info(module, true);
  // Clang's code imports omp_* with libomp's symbol version, so those functions come from the
  // runtime that has __kmpc_*, even if a libgomp precedes it in the global scope.
  if (llvm.is_imported && !llvm.runtime) {
    llvm.runtime = find_module(resolve_natively(module, llvm, "__kmpc_fork_call"));
  }
  auto* table = new binding_table_t{
      module.begin, module.end, {}, gnu.is_imported || llvm.is_imported, binding_tables};
  if (table->imports_openmp) {
    for (const char* name : std::span(__start_layerprof_forwarded, __stop_layerprof_forwarded)) {
      const bool for_llvm = std::string_view(name).starts_with("__kmpc_");
      const bool is_api = std::string_view(name).starts_with("omp_");
      table->functions.push_back(
          resolve_natively(module, for_llvm || (is_api && llvm.runtime) ? llvm : gnu, name));
    }
    dlerror();  // the program must not see our failed look-ups
  }
  while (!binding_tables.compare_exchange_weak(table->next, table)) continue;
  return table;
}

const binding_table_t* find_table(const void* code) {
  const auto address = reinterpret_cast<std::uintptr_t>(code);
  for (const binding_table_t* table = binding_tables; table != nullptr; table = table->next) {
    if (table->begin <= address && address < table->end) return table;
  }
  loaded_module_t module = find_module(code);
  if (!module) module.begin = address, module.end = address + 1;  // generated code
  return build_table(module);
}

bool is_runtime(const loaded_module_t& module) {
  return module.defines("omp_get_num_procs");
}

int query_runtime(const char* const& name) {
  return reinterpret_cast<int (*)()>(resolve_function(name))();
}

}  // namespace

// After a tail call, `code` is in the caller's caller. If that imports no OpenMP function, the
// thread's current runtime is the caller's.
void select_runtime(const void* code) {
  const binding_table_t* table = find_table(code);
  if (table->imports_openmp) current_table = table;
}

void* resolve_function(const char* const& name, const void* caller) {
  select_runtime(caller);
  return resolve_function(name);
}

void* resolve_function(const char* const& name) {
  const auto index = &name - __start_layerprof_forwarded;
  void* function = current_table != nullptr ? current_table->functions[index] : nullptr;
  return function != nullptr ? function : find_in_any_runtime(name);
}

void invalidate_modules() {
  binding_tables = nullptr;
}

int thread_number() {
  FORWARDED_NAME(name, "omp_get_thread_num");
  return query_runtime(name);
}

int team_size() {
  FORWARDED_NAME(name, "omp_get_num_threads");
  return query_runtime(name);
}

bool in_parallel() {
  FORWARDED_NAME(name, "omp_in_parallel");
  return query_runtime(name) != 0;
}

bool may_nest() {
  FORWARDED_NAME(name, "omp_get_max_active_levels");
  return query_runtime(name) > 1;
}

bool is_later_runtime() {
  FORWARDED_NAME(name, "omp_get_thread_num");
  thread_local const void* cached_function = nullptr;
  thread_local bool is_later = false;
  const void* function = resolve_function(name);
  if (std::exchange(cached_function, function) == function) return is_later;
  const loaded_module_t runtime = find_module(function);
  const auto is_earlier_runtime = [&](const loaded_module_t& module) {
    return module.index < runtime.index && is_runtime(module);
  };
  is_later = static_cast<bool>(find_module_if(is_earlier_runtime));
  return is_later;
}

int count_runtimes() {
  int count = 0;
  find_module_if([&](const loaded_module_t& module) {
    count += is_runtime(module);
    return false;
  });
  return count;
}

}  // namespace layerprof::openmp
