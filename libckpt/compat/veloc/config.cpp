#include "libckpt/compat/veloc/config.hpp"

#include "common/base/text.hpp"
#include "libckpt/compat/parameters.hpp"

namespace cistern::ckpt::compat::veloc {
namespace {

constexpr std::string_view kVariablePrefix = "VELOC_";

/// An INI file, of which VELOC reads what comes before any section.
Status read_ini(const std::string& path, Parameters& parameters) {
  TRY_LET(saved, read_file(path, kMiB));
  TRY_LET(text, plain_text(saved));
  std::string section;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line =
        trim(whole.substr(0, std::min(whole.find(" ;"), whole.find("\t;"))));
    if (line.empty() || line.starts_with(';') || line.starts_with('#')) continue;
    if (line.starts_with('[')) {
      section = line;
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (equals == std::string_view::npos)
      return fail(EINVAL, "{} is not of the form key = value", quote(line));
    const std::string_view value = trim(line.substr(equals + 1));
    // VELOC takes only a value's first word, so files have come to hold comments after it.
    parameters.set(section + lowercase(trim(line.substr(0, equals))),
                   std::string(value.substr(0, value.find_first_of(" \t"))));
  }
  return kDone;
}

}  // namespace

Result<Setup> read_setup(const std::string& path) {
  Parameters parameters;
  if (const Status read = path.empty() ? Status(kDone) : read_ini(path, parameters); !read)
    return read.error().within("the configuration file " + quote(path));
  for (const auto& [name, value] : variables_starting_with(kVariablePrefix))
    parameters.set(lowercase(name.substr(kVariablePrefix.size())), value);

  Setup setup;
  if (const auto written = parameters.take("persistent")) {
    TRY_LET(directory, read_directory("persistent", *written));
    setup.channel_options.destination = directory;
  }
  TRY_LET(kept, parameters.take_count("max_versions", 0));
  if (kept != 0) setup.channel_options.keep = kept;

  const bool never = parameters.take_if("persistent_interval", "-1");
  TRY_LET(seconds, parameters.take_count("persistent_interval", 0));
  setup.persistent_seconds = seconds;
  if (never || seconds != 0) setup.channel_options.drain_every = kNeverDue;
  if (parameters.take_if("ec_interval", "-1")) setup.channel_options.protection = Protection::kNone;

  const std::string mode = parameters.take("mode").value_or("async");
  if (mode != "sync" && mode != "async")
    return fail(EINVAL, "mode cannot be {}; use sync or async", quote(mode));
  setup.synchronous = mode == "sync";

  // These ask for what always happens.
  parameters.take_if("ec_interval", "0");
  parameters.take_if("chksum", "true");
  parameters.warn_of_unused("libveloc-client");
  return setup;
}

}  // namespace cistern::ckpt::compat::veloc
