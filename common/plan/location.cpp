#include "common/plan/location.hpp"

#include <charconv>

namespace cistern {
namespace {

constexpr std::string_view kJobFilesTop = "$BB_JOB";
constexpr std::string_view kCheckpointsTop = "$CHECKPOINTS";
constexpr std::string_view kSnapshotsPrefix = "$SNAPSHOTS/";
constexpr std::string_view kObjectScheme = "s3://";

}  // namespace

Location Location::job_files() { return Location(std::string(kJobFilesTop)); }

Location Location::checkpoints() { return Location(std::string(kCheckpointsTop)); }

Location Location::snapshot(uint64_t id, const Location& file) {
  return Location(fmt::format("{}{}/{}", kSnapshotsPrefix, id, file));
}

Location Location::object_store(std::string_view path) {
  return Location(fmt::format("{}{}", kObjectScheme, path));
}

Location::Kind Location::kind() const {
  const std::string_view text = text_;
  const std::string_view top = text.substr(0, text.find('/'));
  if (text.empty()) return Kind::kNone;
  if (top == kJobFilesTop) return Kind::kJobFiles;
  if (top == kCheckpointsTop) return Kind::kCheckpoints;
  if (text.starts_with(kSnapshotsPrefix)) return Kind::kSnapshot;
  return text.starts_with(kObjectScheme) ? Kind::kObjectStore : Kind::kFileSystem;
}

bool Location::in_buffer() const {
  const Kind found = kind();
  return found == Kind::kJobFiles || found == Kind::kCheckpoints || found == Kind::kSnapshot;
}

bool Location::on_backing() const { return text_.starts_with('/') || in_object_store(); }

std::string Location::bucket_and_names() const { return text_.substr(kObjectScheme.size()); }

uint64_t Location::snapshot_id() const {
  const std::string_view text = text_;
  uint64_t id = 0;
  if (kind() == Kind::kSnapshot)
    std::from_chars(text.begin() + kSnapshotsPrefix.size(), text.end(), id);
  return id;
}

Location Location::with_suffix(std::string_view suffix) const {
  return Location(fmt::format("{}{}", text_, suffix));
}

std::string Location::suffix_after(const Location& top) const {
  return text_.substr(top.text_.size());
}

Location Location::rebased(const Location& from, const Location& to) const {
  return to.with_suffix(suffix_after(from));
}

Location Location::truncated(size_t length) const { return Location(text_.substr(0, length)); }

Location join_path(const Location& directory, std::string_view name) {
  return Location::parse(join_path(directory.text(), name));
}

Location parent_of(const Location& location) { return Location::parse(parent_of(location.text())); }

std::string name_of(const Location& location) { return name_of(location.text()); }

bool is_within(const Location& location, const Location& directory) {
  return is_within(location.text(), directory.text());
}

std::string quote(const Location& location) { return quote(location.text()); }

std::string printable(const Location& location) { return printable(location.text()); }

}  // namespace cistern
