// bbd: the node service, the coordinator, or the private pair behind `bbctl run`.
#include <sodium.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "bbd/daemon.hpp"
#include "bbd/node/output_appender.hpp"
#include "common/runtime/log.hpp"
#include "common/runtime/server.hpp"

namespace cistern {
namespace {

struct Options {
  std::string config_path = default_config_path();
  bool coordinator = false;
  bool appends_output = false;
  std::string private_site;
  uint16_t private_port = 0;
};

Status run(const Options& options) {
  if (sodium_init() < 0) return fail(EIO, "libsodium cannot start");
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignores it, no child could be waited for.
  raise_descriptor_limit();
  if (options.private_port != 0)
    return run_private_member(options.private_site, options.private_port);
  if (!options.private_site.empty()) return run_private(options.private_site);
  ::umask(022);
  TRY_LET(config, load_config(options.config_path));
  return options.coordinator ? run_coordinator(config) : run_node(config);
}

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Cistern's daemon. It runs in the foreground and logs to standard error.", "bbd");
  app.set_version_flag("--version", CISTERN_VERSION);
  app.add_option("--config", options.config_path, "The site's settings")->capture_default_str();
  app.add_flag("--coordinator", options.coordinator, "Be the coordinator, beside slurmctld");
  app.add_option("--private", options.private_site)->group("");
  app.add_option("--member-of", options.private_port)->group("");
  app.add_flag(node::kAppendOption, options.appends_output)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (options.appends_output) return node::append_output().code();
  log::start(options.coordinator ? "coordinator" : "bbd");
  const Status ran = run(options);
  if (!ran) log::warn("{}", ran.error().message);
  return ran ? 0 : 1;
}

}  // namespace
}  // namespace cistern

int main(int argc, char** argv) try {
  return cistern::main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "bbd: %s\n", error.what());
  return 1;
}
