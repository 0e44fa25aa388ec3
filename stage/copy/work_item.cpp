#include "stage/copy/work_item.hpp"

#include <algorithm>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"

namespace cistern::stage {
namespace {

/// Gives the files that have drained their drain tags. It syncs their directory first, since a tag
/// must never outlast the file at the destination.
Task<> tag_drained(const Trees& trees, std::span<const Copy* const> arrived,
                   const CopyOptions& options) {
  if (!options.resumable || arrived.empty() || !arrived.front()->source.in_buffer()) co_return;
  const Location directory = parent_of(arrived.front()->destination);
  const Status synced = co_await trees.of(directory).sync_directory(directory);
  if (!synced) co_return;
  for (const Copy* copy : arrived)
    co_await trees.buffer().set_drain_tag(copy->info, drain_tag_for(copy->destination));
}

Task<std::vector<Status>> copy_small_files(const Trees& trees, const WorkItem& work_item) {
  std::vector<Payload> payloads;
  payloads.reserve(work_item.copies.size());
  for (const Copy& copy : work_item.copies) payloads.push_back({copy});
  const Copy& first = work_item.copies.front();
  co_await trees.to_read(first.source).load(payloads);
  co_await trees.of(first.destination).receiver().store(payloads, work_item.options);

  std::vector<Status> outcomes;
  std::vector<const Copy*> arrived;
  for (const Payload& payload : payloads) {
    outcomes.push_back(payload.outcome);
    if (payload.outcome) arrived.push_back(&payload.copy);
  }
  co_await tag_drained(trees, arrived, work_item.options);
  co_return outcomes;
}

/// Returns the ranges of a source that hold data. The last one may include holes, so that the list
/// fits in a message.
Async<std::vector<Range>> find_all_data(ReadableTree& tree, const Copy& copy) {
  constexpr size_t kMaxRanges = 4096;
  std::vector<Range> data;
  Range rest{0, copy.info.size};
  if (copy.info.sparse) {
    CO_TRY_LET(file, co_await tree.open_to_read(copy.source));
    while (rest.begin < rest.end && data.size() < kMaxRanges) {
      CO_TRY_LET(found, co_await file->find_data(rest));
      if (found.begin < found.end) data.push_back(found);
      rest.begin = found.end;
    }
  }
  if (rest.begin < rest.end) data.push_back(rest);
  co_return data;
}

Async<> make_stubs(const Trees& trees, const WorkItem& work_item) {
  std::vector<Stub> stubs;
  for (const Copy& copy : work_item.copies) {
    CO_TRY_LET(data, co_await find_all_data(trees.to_read(copy.source), copy));
    stubs.push_back({copy, std::move(data)});
  }
  co_return co_await trees.buffer().create_stubs(stubs, work_item.options.mode == Mode::kCache);
}

Async<std::string> fill_part(const Trees& trees, const Copy& copy, const FilePart& part) {
  CO_TRY_LET(source, co_await trees.to_read(copy.source).open_part(copy, part.range));
  co_return co_await trees.of(copy.destination).receiver().fill(copy, part, *source);
}

Async<> fill_and_complete(const Trees& trees, const Copy& copy, TempFile& temp_file,
                          const CopyOptions& options) {
  for (uint32_t index = 0; index < temp_file.part_records.size(); ++index) {
    if (!temp_file.part_records[index].empty()) continue;
    const FilePart part = temp_file.part(index, copy.info.size);
    CO_TRY_LET(part_record, co_await fill_part(trees, copy, part));
    temp_file.part_records[index] = part_record;
  }
  co_return co_await complete(trees, copy, temp_file, options);
}

Async<> copy_file(const Trees& trees, const Copy& copy, const CopyOptions& options) {
  Receiver& receiver = trees.of(copy.destination).receiver();
  CO_TRY_LET(temp_file, co_await receiver.begin(copy, options));
  const Status copied = co_await fill_and_complete(trees, copy, temp_file, options);
  if (!copied) co_await receiver.abandon(copy, temp_file);
  co_return copied;
}

}  // namespace

uint64_t WorkItem::bytes() const {
  if (work != Work::kFiles) return part.range.end - part.range.begin;
  uint64_t total = 0;
  for (const Copy& copy : copies) total += copy.info.size;
  return total;
}

Task<WorkItem::Reply> carry_out(const Trees& trees, const WorkItem& work_item) {
  WorkItem::Reply reply;
  if (work_item.copies.empty()) co_return reply;
  const Copy& first = work_item.copies.front();
  if (work_item.work == WorkItem::Work::kDirectory) {
    const auto made =
        co_await trees.of(first.destination).make_directories(first.destination, first.info);
    reply.outcomes.push_back(status_of(made));
    reply.made = made && *made;
  } else if (work_item.work == WorkItem::Work::kStat) {
    co_await trees.of(first.destination).revalidate(first.destination);
    const auto found = co_await trees.of(first.destination).stat(first.destination, Links::kKeep);
    reply.outcomes.push_back(status_of(found));
  } else if (work_item.work == WorkItem::Work::kStubs) {
    const Status made = co_await make_stubs(trees, work_item);
    reply.outcomes.assign(work_item.copies.size(), made);
  } else if (work_item.work == WorkItem::Work::kPart) {
    const auto part_record = co_await fill_part(trees, first, work_item.part);
    reply.outcomes.push_back(status_of(part_record));
    if (part_record) reply.part_record = *part_record;
  } else if (is_small(first.info)) {
    reply.outcomes = co_await copy_small_files(trees, work_item);
  } else {
    reply.outcomes.push_back(co_await copy_file(trees, first, work_item.options));
  }
  co_return reply;
}

Async<> complete(const Trees& trees, const Copy& copy, const TempFile& temp_file,
                 const CopyOptions& options) {
  CO_TRY(co_await check_unchanged(trees.to_read(copy.source), copy));
  CO_TRY(co_await trees.of(copy.destination).receiver().publish(copy, temp_file, options));
  const std::vector arrived{&copy};
  co_await tag_drained(trees, arrived, options);
  co_return kDone;
}

uint64_t drain_tag_for(const Location& destination) { return fingerprint(destination); }

}  // namespace cistern::stage
