// The handlers of the requests in protocol.hpp about one inode's attributes, link target and open
// references. Each follows the sequence that shard.hpp describes: admit, check, record.
#pragma once

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

/// The MetadataServer owns one. Its constructor registers the handlers.
class InodeRequests {
 public:
  InodeRequests(Shard& shard, Service& service);

 private:
  Async<Leased<Attributes>> get_attributes(const GetAttributes& request);
  Async<Attributes> set_attributes(const SetAttributes& request);
  Async<> set_drain_tag(const SetDrainTag& request);
  Async<Leased<std::string>> read_link(const ReadLink& request);
  Async<Leased<std::vector<Xattr>>> get_xattrs(const GetXattrs& request);
  Async<> set_xattr(const SetXattr& request);
  Async<Lease> set_open_reference(const SetOpenReference& request);
  Result<std::string> find_name(const FindName& request);

  Shard& shard_;
  log::Recurring too_many_xattrs_;
};

}  // namespace cistern::metadata
