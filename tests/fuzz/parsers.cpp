// libFuzzer's entry for the parsers. CISTERN_FUZZ names one: wire, log, manifest or directives.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "bbd/worker/checkpoint/protocol.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "bbd/worker/metadata/state.hpp"
#include "bbd/worker/replication/protocol.hpp"
#include "bbd/worker/replication/stripe_protocol.hpp"
#include "bbd/worker/store/index.hpp"
#include "common/base/checksum.hpp"
#include "common/checkpoint/manifest.hpp"
#include "common/control/buffer_protocol.hpp"
#include "common/plan/list_file.hpp"
#include "common/plan/options.hpp"
#include "common/plan/site_rules.hpp"
#include "common/runtime/log.hpp"
#include "tests/fakes/fake_clock.hpp"
#include "tests/fakes/fake_disk.hpp"

namespace cistern {
namespace {

template <class Message>
void round_trip(ByteView bytes) {
  const auto message = wire::decode<Message>(bytes);
  if (!message) return;
  const Bytes again = wire::encode(*message);
  const auto same = wire::decode<Message>(again);
  invariant(same && wire::encode(*same) == again, "what was decoded encodes to itself");
}

void fuzz_wire(ByteView bytes) {
  constexpr std::array kMessages{round_trip<Assignment>,
                                 round_trip<DesiredState>,
                                 round_trip<ReportNode>,
                                 round_trip<CapturePart>,
                                 round_trip<checkpoint::PartStored>,
                                 round_trip<metadata::Prepare>,
                                 round_trip<metadata::Publish>,
                                 round_trip<metadata::Changes>,
                                 round_trip<store::IndexChange>,
                                 round_trip<replication::WriteReplica>,
                                 round_trip<replication::JoinStripe>};
  if (!bytes.empty()) kMessages.at(raw(bytes.front()) % kMessages.size())(bytes.subspan(1));
}

Result<std::vector<Bytes>> replay(const store::Device& device) {
  std::vector<Bytes> records;
  const store::Journal journal(device, store::kShardLog, {});
  TRY(journal.replay(store::RecoveryMode::kRestart, [&](ByteView record) {
    records.push_back(copy_of(record));
    return kDone;
  }));
  return records;
}

/// Random bytes would not get past the checksums, so a real journal is written and then damaged.
void fuzz_log(ByteView bytes) {
  struct Damage {
    uint16_t offset = 0;
    uint16_t cut = 0;
    uint64_t mask = 0;
  };
  wire::Reader reader(bytes);
  const auto damage = reader.next<Damage>();
  std::vector<Bytes> records;
  for (ByteView rest = reader.rest(); !rest.empty(); rest = rest.subspan(records.back().size())) {
    records.push_back(copy_of(rest.first(std::min<size_t>(1 + raw(rest.front()), rest.size()))));
  }
  fakes::FakeClock clock;
  fakes::FakeDisk disk;
  const store::Device device{clock, clock, disk};
  store::Journal journal(device, store::kShardLog, [](const store::Journal::Emit&) {});
  invariant(static_cast<bool>(journal.start()), "a journal starts");
  for (const Bytes& record : records) journal.append(record);
  invariant(static_cast<bool>(clock.finish(journal.sync())), "a journal is synced");

  Bytes& file = disk.files.at(store::kShardLog)->now;
  const size_t start = damage.offset % file.size();
  for (size_t at = start; const std::byte mask : wire::encode(damage.mask)) {
    if (at < file.size()) file[at++] ^= mask;
  }
  file.resize(file.size() - std::min<size_t>(damage.cut, file.size()));
  const auto read = replay(device);
  if (!read) return;
  invariant(
      read->size() <= records.size() && std::equal(read->begin(), read->end(), records.begin()),
      "a journal gives only what was written");
  constexpr size_t kHeaderBytes = 24;
  invariant(read->size() == records.size() || start < kHeaderBytes,
            "no synced record is dropped in silence");
}

/// The input also amends a sound manifest, which then gets a checksum to match.
void fuzz_manifest(ByteView bytes) {
  std::ignore = parse_manifest(text_of(bytes));
  const auto amendment = nlohmann::json::parse(text_of(bytes), nullptr, false);
  if (!amendment.is_object()) return;
  auto document = nlohmann::json::parse(format_manifest({}));
  document.merge_patch(amendment);
  document.erase("checksum");
  document["checksum"] = crc32c(bytes_of(document.dump()));
  const auto manifest = parse_manifest(document.dump());
  if (!manifest) return;
  const std::string text = format_manifest(*manifest);
  const auto again = parse_manifest(text);
  invariant(again && format_manifest(*again) == text, "a manifest that was read can be written");
}

void fuzz_directives(ByteView bytes) {
  const JobFacts job{.directory = "/work", .user = "ada", .home = "/home/ada"};
  Config config;
  config.pools[kDefaultPool].capacity_bytes = kGiB;
  std::ignore = parse_at_site(text_of(bytes), job, 3, config);
  if (const auto carried = carry_slurm_text(text_of(bytes)))
    std::ignore = parse_script(*carried, job);
  std::ignore = read_list(text_of(bytes), {.type = SourceType::kInwardList}, job);
}

}  // namespace
}  // namespace cistern

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto fuzz = [] {
    cistern::log::silence();
    const std::map<std::string, void (*)(cistern::ByteView)> parsers{
        {"wire", cistern::fuzz_wire},
        {"log", cistern::fuzz_log},
        {"manifest", cistern::fuzz_manifest},
        {"directives", cistern::fuzz_directives}};
    return parsers.at(cistern::environment_variable("CISTERN_FUZZ"));
  }();
  fuzz(std::as_bytes(std::span(data, size)));
  return 0;
}
