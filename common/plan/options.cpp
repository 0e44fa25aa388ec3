#include "common/plan/options.hpp"

#include <algorithm>
#include <map>

#include "common/base/text.hpp"
#include "common/plan/location.hpp"
#include "common/system/posix.hpp"

namespace cistern {
namespace {

bool holds_text(std::string_view name) {
  return name == "bb" || name == "bbf" || name == "bb-plan";
}

/// Returns the first directive with one of these verbs, or else adds one with the first verb.
Directive& directive_for(std::vector<Directive>& directives,
                         std::initializer_list<std::string_view> verbs,
                         const std::string& written_at) {
  const auto found = std::ranges::find_first_of(directives, verbs, {}, &Directive::verb);
  if (found != directives.end()) return *found;
  return directives.emplace_back(Directive{written_at, std::string(*verbs.begin()), {}});
}

void override(Directive& directive, const Setting& setting) {
  std::erase_if(directive.settings,
                [&](const Setting& old) { return old.key.starts_with(setting.key); });
  directive.settings.push_back(setting);
}

Result<std::string> buffer_path_for(std::string_view path) {
  if (path.empty() || path.starts_with('/')) {
    return fail(EINVAL,
                "{} is not in the buffer; give a relative path, or keep the shell from $BB_JOB "
                "with single quotes",
                quote(path));
  }
  return path.starts_with('$') ? std::string(path) : join_path(Location::job_files(), path).text();
}

Result<Directive> staging_for(const std::string& written_at, bool inward, std::string_view value) {
  std::vector<std::string_view> paths = split(value, ',');
  const Location top = Location::job_files();
  if (inward && paths.size() == 1) paths.emplace_back(top.text());
  if (paths.size() != 2 || paths[inward ? 0 : 1].empty()) {
    return fail(EINVAL, "{} is not SRC,DST; a path that has a comma needs --bb-plan", quote(value));
  }
  TRY_LET(inside, buffer_path_for(paths[inward ? 1 : 0]));
  return Directive{written_at,
                   inward ? "stage_in" : "stage_out",
                   {{"source", inward ? std::string(paths[0]) : inside},
                    {"destination", inward ? inside : std::string(paths[1])}}};
}

Status add_option(std::string_view name, const std::string& value,
                  std::vector<Directive>& directives) {
  const std::string written_at = fmt::format("--{}", name);
  if (value.empty()) return fail(EINVAL, "it has no value; write one straight after the '='");
  if (name == "bb-capacity" || name == "bb-cores") {
    TRY(name == "bb-cores" ? status_of(parse_count(value)) : status_of(parse_size(value)));
    override(directive_for(directives, {"buffer", "jobdw"}, written_at),
             {std::string(name.substr(3)), value});
  } else if (name == "bb-intercept") {
    override(directive_for(directives, {"buffer", "jobdw"}, written_at), {"intercept", value});
  } else if (name == "bb-checkpoint") {
    override(directive_for(directives, {"checkpoint"}, written_at), {"destination", value});
  } else if (name == "bb-stage-in" || name == "bb-stage-out") {
    TRY_LET(staging, staging_for(written_at, name == "bb-stage-in", value));
    directives.push_back(std::move(staging));
  } else {
    return fail(EINVAL, "Cistern has no such option; remove it");
  }
  return kDone;
}

}  // namespace

Result<std::string> carry_option(std::string_view name, std::string_view value) {
  Result<std::string> text = std::string(value);
  if (name == "bb-plan" || name == "bbf") text = read_file(*text, kMaxOptionBytes);
  if (text.code() == EFBIG) text = too_long_for_options();
  if (text && holds_text(name)) text = plain_text(*text);
  if (text && !holds_text(name) && text->find('\n') != std::string::npos)
    text = fail(EINVAL, "its value has a line break; remove it");
  if (!text) return text.error().within("--" + printable(name));
  std::string lines;
  for (const std::string_view line : split(*text, '\n'))
    lines += fmt::format("{} --{}={}\n", kCarriedPrefix, name, line);
  return lines;
}

Result<std::string> carry_slurm_text(std::string_view text) {
  if (text.starts_with(kCarriedPrefix)) return std::string(text) + "\n";
  const auto is_bare = [](std::string_view line) {
    return !trim(line).empty() && !trim(line).starts_with('#');
  };
  if (!mentions_directives(text) && std::ranges::none_of(split(text, '\n'), is_bare))
    return std::string();
  return carry_option("bb", text);
}

Status add_options(std::span<const std::string_view> lines, std::vector<Directive>& directives) {
  std::map<std::string_view, std::string> texts;
  std::vector<std::pair<std::string_view, std::string>> others;
  for (std::string_view line : lines) {
    if (line.starts_with(kSlurmDirective)) continue;
    line = trim(line.substr(kCarriedPrefix.size()));
    const size_t equals = line.find('=');
    if (!line.starts_with("--") || equals == std::string_view::npos) {
      return fail(EINVAL, "lines that start with {} are Cistern's own; remove them",
                  kCarriedPrefix);
    }
    const std::string_view name = line.substr(2, equals - 2);
    if (holds_text(name)) {
      texts[name].append(line.substr(equals + 1)).push_back('\n');
    } else {
      others.emplace_back(name, line.substr(equals + 1));
    }
  }
  for (const auto& [name, text] : texts) {
    TRY_LET(planned, read_plan(fmt::format("--{}", name), text));
    std::ranges::move(planned, std::back_inserter(directives));
  }
  for (const auto& [name, value] : others) {
    if (const Status added = add_option(name, value, directives); !added)
      return added.error().within("--" + printable(name));
  }
  return kDone;
}

}  // namespace cistern
