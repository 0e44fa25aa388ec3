#include "stage/remote/tree_server.hpp"

#include "common/base/text.hpp"

namespace cistern::stage::remote {
namespace {

/// The most listings that are kept open. A walk has one for each level that it is in, and a client
/// that dies never finishes its listings.
constexpr size_t kMaxListings = 4096;

}  // namespace

TreeServer::TreeServer(ReadableTree& tree, Service& service) : tree_(tree) {
  service.add(this, &TreeServer::stat);
  service.add(this, &TreeServer::scan);
  service.add(this, &TreeServer::read_link);
  service.add(this, &TreeServer::real_path);
  service.add(this, &TreeServer::read);
  service.add(this, &TreeServer::find_data);
}

Async<Info> TreeServer::stat(const Stat& request) {
  return tree_.stat(request.path, request.links);
}

Async<Page> TreeServer::scan(const Scan& request) {
  Result<std::unique_ptr<Listing>> listing = changed(request.path);
  if (auto kept = listings_.extract(request.cursor)) listing = std::move(kept.mapped());
  if (request.cursor == 0) listing = co_await tree_.scan(request.path);
  CO_TRY(listing);
  CO_TRY_LET(entries, co_await (*listing)->next());
  if (entries.empty()) co_return Page{};
  if (listings_.size() == kMaxListings) listings_.erase(listings_.begin());
  listings_[++cursors_issued_] = std::move(*listing);
  co_return Page{cursors_issued_, std::move(entries)};
}

Async<std::string> TreeServer::read_link(const ReadLink& request) {
  return tree_.read_symlink(request.path);
}

Async<Location> TreeServer::real_path(const RealPath& request) {
  co_return co_await tree_.real_path(request.path);
}

Async<Bytes> TreeServer::read(const Read& request) {
  CO_TRY_LET(file, co_await tree_.open_to_read(request.path));
  Bytes bytes(std::min(request.length, kMaxReadBytes));
  CO_TRY_LET(length, co_await file->read(request.offset, bytes));
  bytes.resize(length);
  co_return std::move(bytes);
}

Async<Range> TreeServer::find_data(const FindData& request) {
  CO_TRY_LET(file, co_await tree_.open_to_read(request.path));
  co_return co_await file->find_data(request.within);
}

}  // namespace cistern::stage::remote
