#include "stage/piece.hpp"

#include <algorithm>

#include "common/checksum.hpp"
#include "common/text.hpp"

namespace cistern::stage {
namespace {

/// A mark must never outlast the name that it stands for.
Task<> mark_arrivals(const Trees& trees, std::span<const Copy* const> arrived, const Terms& terms) {
  if (!terms.resumable || arrived.empty() || !Trees::in_buffer(arrived.front()->source)) co_return;
  const std::string directory = parent_of(arrived.front()->destination);
  const Status synced = co_await trees.of(directory).sync_directory(directory);
  if (!synced) co_return;
  for (const Copy* copy : arrived)
    co_await trees.buffer.mark(copy->info, arrival_mark(copy->destination));
}

Task<std::vector<Status>> copy_small_files(const Trees& trees, const Piece& piece) {
  std::vector<Cargo> cargoes;
  cargoes.reserve(piece.copies.size());
  for (const Copy& copy : piece.copies) cargoes.push_back({copy});
  const Copy& first = piece.copies.front();
  co_await trees.of(first.source).load(cargoes);
  co_await trees.of(first.destination).receiver().store(cargoes, piece.terms);

  std::vector<Status> outcomes;
  std::vector<const Copy*> arrived;
  for (const Cargo& cargo : cargoes) {
    outcomes.push_back(cargo.outcome);
    if (cargo.outcome) arrived.push_back(&cargo.copy);
  }
  co_await mark_arrivals(trees, arrived, piece.terms);
  co_return outcomes;
}

/// The last stretch may take in holes too, so that a file's fit in a message.
Async<std::vector<Stretch>> find_all_data(Tree& tree, const Copy& copy) {
  constexpr size_t kMaxStretches = 4096;
  std::vector<Stretch> data;
  Stretch rest{0, copy.info.size};
  if (copy.info.sparse) {
    CO_TRY_LET(file, co_await tree.open(copy.source, Access::kRead));
    while (rest.begin < rest.end && data.size() < kMaxStretches) {
      CO_TRY_LET(found, co_await file->find_data(rest));
      if (found.begin < found.end) data.push_back(found);
      rest.begin = found.end;
    }
  }
  if (rest.begin < rest.end) data.push_back(rest);
  co_return data;
}

Async<> make_names(const Trees& trees, const Piece& piece) {
  std::vector<Promise> promises;
  for (const Copy& copy : piece.copies) {
    CO_TRY_LET(data, co_await find_all_data(trees.of(copy.source), copy));
    promises.push_back({copy, std::move(data)});
  }
  co_return co_await trees.buffer.promise(promises, piece.terms.mode == Mode::kCache);
}

Async<std::string> fill_part(const Trees& trees, const Copy& copy, const Part& part) {
  CO_TRY_LET(source, co_await trees.of(copy.source).open_part(copy, part.stretch));
  co_return co_await trees.of(copy.destination).receiver().fill(copy, part, *source);
}

Async<> fill_and_complete(const Trees& trees, const Copy& copy, Draft& draft, const Terms& terms) {
  for (uint32_t index = 0; index < draft.receipts.size(); ++index) {
    if (!draft.receipts[index].empty()) continue;
    const Part part = draft.part(index, copy.info.size);
    CO_TRY_LET(receipt, co_await fill_part(trees, copy, part));
    draft.receipts[index] = receipt;
  }
  co_return co_await complete(trees, copy, draft, terms);
}

Async<> copy_file(const Trees& trees, const Copy& copy, const Terms& terms) {
  Receiver& receiver = trees.of(copy.destination).receiver();
  CO_TRY_LET(draft, co_await receiver.begin(copy, terms));
  const Status copied = co_await fill_and_complete(trees, copy, draft, terms);
  if (!copied) co_await receiver.abandon(copy, draft);
  co_return copied;
}

}  // namespace

uint64_t Piece::bytes() const {
  if (work != Work::kFiles) return part.stretch.end - part.stretch.begin;
  uint64_t total = 0;
  for (const Copy& copy : copies) total += copy.info.size;
  return total;
}

Task<Piece::Reply> carry_out(const Trees& trees, const Piece& piece) {
  Piece::Reply reply;
  if (piece.copies.empty()) co_return reply;
  const Copy& first = piece.copies.front();
  if (piece.work == Piece::Work::kDirectory) {
    const auto made =
        co_await make_directories(trees.of(first.destination), first.destination, first.info);
    reply.outcomes.push_back(status_of(made));
    reply.made = made && *made;
  } else if (piece.work == Piece::Work::kLook) {
    co_await trees.of(first.destination).revalidate(first.destination);
    const auto found = co_await trees.of(first.destination).stat(first.destination, Links::kKeep);
    reply.outcomes.push_back(status_of(found));
  } else if (piece.work == Piece::Work::kNames) {
    const Status made = co_await make_names(trees, piece);
    reply.outcomes.assign(piece.copies.size(), made);
  } else if (piece.work == Piece::Work::kPart) {
    const auto receipt = co_await fill_part(trees, first, piece.part);
    reply.outcomes.push_back(status_of(receipt));
    if (receipt) reply.receipt = *receipt;
  } else if (is_small(first.info)) {
    reply.outcomes = co_await copy_small_files(trees, piece);
  } else {
    reply.outcomes.push_back(co_await copy_file(trees, first, piece.terms));
  }
  co_return reply;
}

Async<> complete(const Trees& trees, const Copy& copy, const Draft& draft, const Terms& terms) {
  CO_TRY(co_await check_unchanged(trees.of(copy.source), copy));
  CO_TRY(co_await trees.of(copy.destination).receiver().publish(copy, draft, terms));
  const std::vector arrived{&copy};
  co_await mark_arrivals(trees, arrived, terms);
  co_return kDone;
}

uint64_t arrival_mark(const std::string& destination) { return fingerprint(destination); }

}  // namespace cistern::stage
