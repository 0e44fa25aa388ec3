#include "stage/remote/remote_tree.hpp"

#include <unordered_map>

#include "stage/remote/protocol.hpp"

namespace cistern::stage::remote {
namespace {

class RemoteFile final : public File {
 public:
  RemoteFile(const Client& server, Location path) : server_(server), path_(std::move(path)) {}

  Async<size_t> read(uint64_t offset, ByteSpan into) override {
    for (size_t done = 0;;) {
      const Read request{path_, offset + done, std::min(into.size() - done, kMaxReadBytes)};
      CO_TRY_LET(bytes, co_await server_.call(request));
      if (bytes.size() > request.length) co_return fail(EBADMSG);
      copy_bytes(bytes, into.subspan(done));
      done += bytes.size();
      if (done == into.size() || bytes.size() < request.length) co_return done;
    }
  }

  Async<Range> find_data(Range within) override {
    const FindData request{path_, within};
    co_return co_await server_.call(request);
  }

  Async<> write(uint64_t /*offset*/, ByteView /*bytes*/) override { co_return fail(EROFS); }
  Async<> resize(uint64_t /*size*/) override { co_return fail(EROFS); }
  Async<> sync() override { co_return kDone; }

 private:
  const Client& server_;
  Location path_;
};

/// The files that were still being written when they were first seen, by identity.
class Growing {
 public:
  void hide_growth(Info& found) {
    if (found.unfinished) first_seen_.try_emplace(found.identity, found);
    const auto first = first_seen_.find(found.identity);
    if (first != first_seen_.end() && found.size > first->second.size) found = first->second;
  }

 private:
  std::unordered_map<uint64_t, Info> first_seen_;
};

class RemoteListing final : public Listing {
 public:
  RemoteListing(const Client& server, Growing& growing, Location path)
      : server_(server), growing_(growing), request_{std::move(path)} {}

  Async<std::vector<Entry>> next() override {
    CO_TRY_LET(page, co_await server_.call(request_));
    request_.cursor = page.cursor;
    // A running job removes files all the time.
    std::erase_if(page.entries, [](const Entry& entry) { return entry.info.code() == ENOENT; });
    if (page.entries.empty() && page.cursor != 0) co_return co_await next();
    for (Entry& entry : page.entries) {
      if (entry.name.find('/') != std::string::npos || entry.name == "..") co_return fail(EBADMSG);
      if (entry.info) growing_.hide_growth(*entry.info);
    }
    co_return std::move(page.entries);
  }

 private:
  const Client& server_;
  Growing& growing_;
  Scan request_;
};

class RemoteTree final : public ReadableTree {
 public:
  explicit RemoteTree(const Client& server) : server_(server) {}

  Async<Info> stat(const Location& path, Links links) override {
    const Stat request{path, links};
    CO_TRY_LET(found, co_await server_.call(request));
    growing_.hide_growth(found);
    co_return found;
  }

  Async<std::unique_ptr<Listing>> scan(const Location& directory) override {
    co_return std::unique_ptr<Listing>(
        std::make_unique<RemoteListing>(server_, growing_, directory));
  }

  Async<std::vector<std::string>> list(const Location& directory) override {
    RemoteListing listing(server_, growing_, directory);
    for (std::vector<std::string> names;;) {
      CO_TRY_LET(page, co_await listing.next());
      if (page.empty()) co_return names;
      for (Entry& entry : page) names.push_back(std::move(entry.name));
    }
  }

  Async<std::string> read_symlink(const Location& path) override {
    const ReadLink request{path};
    co_return co_await server_.call(request);
  }

  Task<Location> real_path(const Location& path) override {
    const RealPath request{path};
    const auto real = co_await server_.call(request);
    co_return real ? *real : path;
  }

  Async<std::unique_ptr<File>> open_to_read(const Location& path) override {
    co_return std::unique_ptr<File>(std::make_unique<RemoteFile>(server_, path));
  }

 private:
  const Client& server_;
  Growing growing_;
};

}  // namespace

std::unique_ptr<ReadableTree> make_tree(const Client& server) {
  return std::make_unique<RemoteTree>(server);
}

}  // namespace cistern::stage::remote
