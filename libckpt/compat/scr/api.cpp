// SCR's C API: holds the process's one session, and turns results into return codes.
#include <scr.h>

#include <cstdarg>
#include <cstdlib>

#include "libckpt/compat/entry.hpp"
#include "libckpt/compat/scr/session.hpp"
#include "libckpt/mpi/mpi_group.hpp"

namespace cistern::ckpt::compat::scr {
namespace {

constexpr int kFailure = 1;

struct Library {
  Config config;
  std::unique_ptr<Group> group;
  Setup setup;
  std::unique_ptr<Session> session;
  /// SCR_Init has failed, and has said why.
  bool broken = false;
  /// True on all ranks but 0, which alone prints the errors of collective calls.
  bool quiet = false;
};

/// It is never destroyed, since a program may exit on one rank while its threads are at work.
Library& library() {
  static auto* const kLibrary = new Library;
  return *kLibrary;
}

template <class Body>
int collective(const char* function, Body body) noexcept {
  const auto in_session = [&]() -> Status {
    if (!library().session) return fail(EINVAL, "SCR_Init has not succeeded");
    TRY(check_mpi_is_running());
    return body(*library().session);
  };
  if (!library().setup.enabled) return kFailure;
  return succeeds(function, library().quiet, in_session) ? SCR_SUCCESS : kFailure;
}

/// Runs a collective call that answers yes or no in `*flag`. After a failure the answer is no.
template <class Body>
int ask(const char* function, int* flag, Body body) noexcept {
  if (flag != nullptr) *flag = 0;
  return collective(function, [&](Session& session) -> Status {
    TRY_LET(yes, Result<bool>(body(session)));
    if (flag == nullptr) return fail(EINVAL, "the place for the answer is NULL");
    *flag = yes ? 1 : 0;
    return kDone;
  });
}

Status return_name(const Result<std::string>& found, char* name) {
  return name == nullptr ? status_of(found) : copy_out(found, name, SCR_MAX_FILENAME);
}

void exit_if_halted(Session& session) {
  if (!library().setup.exits_on_halt || !session.schedule().should_halt()) return;
  if (!library().quiet) std::fputs("ckpt: exiting, as SCR_HALT_EXIT asks\n", stderr);
  const int finalized = SCR_Finalize();
  MPI_Finalize();
  std::exit(finalized);
}

Status initialize(Library& state) {
  if (state.session) return fail(EINVAL, "it has been called already");
  state.broken = true;
  TRY_LET(group, make_mpi_group(MPI_COMM_WORLD));
  state.group = std::move(group);
  state.quiet = state.group->rank() != 0;
  TRY_LET(setup, state.group->run_on_rank_0([&] { return state.config.read_setup(); }));
  state.setup = setup;
  state.broken = setup.enabled;
  if (!setup.enabled) return fail(ENOTSUP, "SCR_ENABLE is 0");
  TRY_LET(catalog, Catalog::open(*state.group, state.setup));
  state.session = std::make_unique<Session>(*state.group, state.setup, std::move(catalog));
  state.broken = false;
  exit_if_halted(*state.session);
  return kDone;
}

int start(const char* function, const char* name, int flags) {
  return collective(
      function, [&](Session& session) { return session.start_output(text_or_empty(name), flags); });
}

int complete(const char* function, int valid) {
  return collective(function, [&](Session& session) -> Status {
    TRY_LET(is_checkpoint, session.complete_output(valid != 0));
    if (is_checkpoint) exit_if_halted(session);
    return kDone;
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int SCR_Init() {
  const bool done = succeeds(__func__, library().quiet, [] { return initialize(library()); });
  return done ? SCR_SUCCESS : kFailure;
}

int SCR_Finalize() {
  const int closed = collective(__func__, [](Session& session) { return session.close(); });
  library().session.reset();
  library().group.reset();
  return closed;
}

const char* SCR_Config(const char* config) {
  const char* answer = nullptr;
  succeeds(__func__, library().quiet, [&]() -> Status {
    TRY_LET(value, library().config.apply(text_or_empty(config), !library().session));
    if (value) answer = ::strdup(value->c_str());
    return kDone;
  });
  return answer;
}

const char* SCR_Configf(const char* format, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  if (format == nullptr) return nullptr;
  char* config = nullptr;
  va_list arguments;
  va_start(arguments, format);
  const int length = ::vasprintf(&config, format, arguments);
  va_end(arguments);
  if (length < 0) return nullptr;
  const char* answer = SCR_Config(config);
  std::free(config);
  return answer;
}

int SCR_Route_file(const char* name, char* file) {
  const auto route = [&]() -> Result<std::string> {
    if (text_or_empty(name).empty()) return fail(EINVAL, "the file's name is NULL or empty");
    if (library().broken) return fail(EINVAL, "SCR_Init has not succeeded");
    return library().session ? library().session->route(name) : std::string(name);
  };
  const auto return_path = [&] { return copy_out(route(), file, SCR_MAX_FILENAME); };
  return succeeds(__func__, false, return_path) ? SCR_SUCCESS : kFailure;
}

int SCR_Have_restart(int* flag, char* name) {
  return ask(__func__, flag, [&](Session& session) -> Result<bool> {
    TRY_LET(found, session.have_restart());
    if (found) TRY(return_name(*found, name));
    return found.has_value();
  });
}

int SCR_Start_restart(char* name) {
  return collective(__func__,
                    [&](Session& session) { return return_name(session.start_restart(), name); });
}

int SCR_Complete_restart(int valid) {
  return collective(__func__,
                    [&](Session& session) { return session.complete_restart(valid != 0); });
}

int SCR_Start_output(const char* name, int flags) { return start(__func__, name, flags); }
int SCR_Complete_output(int valid) { return complete(__func__, valid); }
int SCR_Start_checkpoint() { return start(__func__, nullptr, SCR_FLAG_CHECKPOINT); }
int SCR_Complete_checkpoint(int valid) { return complete(__func__, valid); }

int SCR_Need_checkpoint(int* flag) {
  return ask(__func__, flag,
             [](Session& session) { return session.schedule().needs_checkpoint(); });
}

int SCR_Should_exit(int* flag) {
  return ask(__func__, flag, [](Session& session) {
    session.schedule().watch_for_signal();
    return session.schedule().should_halt();
  });
}

int SCR_Current(const char* name) {
  return collective(__func__,
                    [&](Session& session) { return session.set_current(text_or_empty(name)); });
}

int SCR_Drop(const char* name) {
  return collective(__func__,
                    [&](Session& session) { return session.remove(text_or_empty(name), false); });
}

int SCR_Delete(const char* name) {
  return collective(__func__,
                    [&](Session& session) { return session.remove(text_or_empty(name), true); });
}

char* SCR_Get_version() {
  static auto version = std::to_array(SCR_VERSION);
  return version.data();
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace cistern::ckpt::compat::scr
