// bbctl verify: checks every byte of every version against its manifest. It changes nothing.
#include "bbctl/commands.hpp"
#include "bbctl/meter.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/stored.hpp"
#include "common/base/text.hpp"
#include "libckpt/restore/part_reader.hpp"

namespace cistern::bbctl {
namespace {

Status verify_file(const std::string& directory, const ManifestFile& file, Meter& meter) {
  TRY_LET(reader, ckpt::PartReader::open(directory, file));
  for (uint64_t at = 0; at < file.size; at += kChunkBytes) {
    const uint64_t length = std::min(file.size - at, kChunkBytes);
    TRY(reader.verify(at, length));
    meter.advance(length);
  }
  return kDone;
}

/// Returns one message for each file that fails its check, or one for an unreadable manifest.
std::vector<std::string> faults_in(const StoredVersion& stored) {
  const Result<Manifest>& manifest = stored.found.manifest;
  if (!manifest) return {manifest.error().message};
  Meter meter(fmt::format("{} {}", printable(stored.name), stored.number), stored.bytes());
  std::vector<std::string> faults;
  for (const ManifestFile& file : manifest->files) {
    const Status verified = verify_file(stored.found.directory.text(), file, meter);
    if (!verified) faults.push_back(verified.error().message);
  }
  return faults;
}

}  // namespace

Result<int> verify(const StoredOptions& options) {
  TRY_LET(versions, require_stored(options.directory));
  Json list = Json::array();
  bool all_intact = true;
  for (const StoredVersion& stored : versions) {
    const std::vector<std::string> faults = faults_in(stored);
    all_intact = all_intact && faults.empty();
    list.push_back({{"name", stored.name},
                    {"version", stored.number},
                    {"directory", stored.found.directory.text()},
                    {"intact", faults.empty()},
                    {"errors", faults}});
    if (options.json) continue;
    fmt::print("{} {}: {}\n", printable(stored.name), stored.number,
               faults.empty() ? "intact, " + format_size(stored.bytes()) : "FAILED");
    for (const std::string& fault : faults) fmt::print("{}", prefixed("  ", fault));
  }
  if (options.json) print_json({{"intact", all_intact}, {"checkpoints", list}});
  return all_intact ? 0 : 1;
}

}  // namespace cistern::bbctl
