// Carries one transfer's symbolic and hard links over as links.
#pragma once

#include <unordered_map>

#include "stage/copy/dispatcher.hpp"

namespace cistern::stage {

class Linker {
 public:
  Linker(const Context& context, const CopyOptions& options, Dispatcher& dispatcher,
         Findings& findings)
      : clock_(context.clock),
        trees_(context.trees),
        options_(options),
        dispatcher_(dispatcher),
        findings_(findings) {}

  /// See link_targets.hpp for what `target` should be.
  Async<> store_symlink(const Copy& copy, const std::string& target);

  /// True if the file has gone under another name, so that this one can wait to become a link to
  /// that. Otherwise its later names will become links to this one.
  bool take(const Copy& copy);
  [[nodiscard]] size_t waiting() const { return waiting_.size(); }
  /// Comes after the shipper has settled. What cannot be linked is sent to it as a file.
  Task<> make_waiting();

 private:
  struct First {
    Location destination;
    uint32_t names_to_come = 0;
  };

  Task<bool> wants_symlink(const Copy& copy, const std::string& target);

  const Clock& clock_;
  const Trees& trees_;
  const CopyOptions& options_;
  Dispatcher& dispatcher_;
  Findings& findings_;
  std::unordered_map<uint64_t, First> firsts_;
  bool overflowed_ = false;
  /// Each with the destination of its first name.
  std::vector<std::pair<Copy, Location>> waiting_;
};

}  // namespace cistern::stage
