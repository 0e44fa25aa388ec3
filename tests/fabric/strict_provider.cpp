// A libfabric provider, "strict", that demands what RDMA hardware does and aborts on any breach.
//
// Its endpoints are in one process, and each domain is a network of its own. Nothing moves until a
// completion queue is read, and then the last operation goes first. There is nothing to wait on.
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace {

enum class Health : uint8_t { kSound, kNeverConnects, kFailsAll };

struct Kind {
  std::string_view name;
  int mr_mode;
  uint64_t mode = 0;
  Health health = Health::kSound;
};

constexpr int kVerbsModes = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr auto kKinds =
    std::to_array<Kind>({{"verbs-like", kVerbsModes, FI_CONTEXT},
                         {"efa-like", kVerbsModes, FI_CONTEXT2},
                         {"cxi-like", FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT},
                         {"never-connects", kVerbsModes, 0, Health::kNeverConnects},
                         {"fails-all", kVerbsModes, 0, Health::kFailsAll}});
/// Fewer than its users would like, so that they meet FI_EAGAIN.
constexpr size_t kMaxTransmits = 6;

void demand(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the strict provider demands that %s\n", rule);
  std::abort();
}

using Memory = std::span<std::byte>;

bool contains(Memory outer, const std::byte* start, size_t length) {
  return start >= outer.data() && start + length <= outer.data() + outer.size();
}

struct Domain : fid_domain {
  const Kind* kind = nullptr;
  int children = 0;
};

/// What every object of a domain has.
template <class Fid>
struct Child : Fid {
  explicit Child(fid_domain* parent) : Fid{}, domain(static_cast<Domain*>(parent)) {
    ++domain->children;
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { --domain->children; }
  Domain* domain;
};

struct Endpoint;

struct Registration : Child<fid_mr> {
  using Child::Child;
  Memory memory;
  uint64_t access = 0;
  const void* endpoint = nullptr;
  bool enabled = false;
};

struct Table : Child<fid_av> {
  using Child::Child;
  std::vector<uint64_t> names;
};

struct Queue : Child<fid_cq> {
  using Child::Child;
  Endpoint* endpoint = nullptr;
  std::deque<fi_cq_err_entry> entries;
};

struct Operation {
  void* context;
  Memory local;
  uint64_t peer = 0;
  bool is_read = false;
  uint64_t address = 0;
  uint64_t key = 0;
};

struct Endpoint : Child<fid_ep> {
  using Child::Child;
  uint64_t name = 0;
  Table* table = nullptr;
  Queue* queue = nullptr;
  bool enabled = false;
  std::vector<Operation> transmits;
  std::deque<Operation> receives;
};

struct World {
  uint64_t names = 1000;
  std::map<uint64_t, Endpoint*> endpoints;
  std::map<uint64_t, Registration*> registrations;
};

World& world() {
  static World all;
  return all;
}

template <class Object>
Object* object_of(fid* id) {
  return reinterpret_cast<Object*>(id);
}

template <class Object>
int close_object(fid* id) {
  auto* object = object_of<Object>(id);
  if constexpr (std::is_same_v<Object, Domain>)
    demand(object->children == 0, "a domain is closed last");
  if constexpr (std::is_same_v<Object, Queue>)
    demand(object->endpoint == nullptr, "a queue outlives its endpoint");
  if constexpr (std::is_same_v<Object, Registration>) world().registrations.erase(object->key);
  if constexpr (std::is_same_v<Object, Endpoint>) {
    world().endpoints.erase(object->name);
    if (object->queue != nullptr) object->queue->endpoint = nullptr;
  }
  delete object;
  return 0;
}

template <class Object>
int bind_object(fid* id, fid* other, uint64_t /*flags*/) {
  auto* object = object_of<Object>(id);
  if constexpr (requires { object->enabled; })
    demand(!object->enabled, "binding comes before enabling");
  if constexpr (std::is_same_v<Object, Registration>) {
    demand((object->domain->kind->mr_mode & FI_MR_ENDPOINT) != 0,
           "memory is bound only on request");
    demand(object_of<Endpoint>(other)->enabled, "memory is bound to an enabled endpoint");
    object->endpoint = other;
  } else if constexpr (std::is_same_v<Object, Endpoint>) {
    if (other->fclass == FI_CLASS_AV) object->table = object_of<Table>(other);
    if (other->fclass == FI_CLASS_CQ) (object->queue = object_of<Queue>(other))->endpoint = object;
  }
  return 0;
}

void publish(Registration& registration) {
  registration.enabled = true;
  registration.key = ++world().names;
  world().registrations[registration.key] = &registration;
}

template <class Object>
int control_object(fid* id, int command, void* /*argument*/) {
  if (command != FI_ENABLE) return -FI_ENOSYS;
  auto* object = object_of<Object>(id);
  if constexpr (std::is_same_v<Object, Registration>) {
    demand(object->endpoint != nullptr, "memory is bound before it is enabled");
    publish(*object);
  } else if constexpr (std::is_same_v<Object, Endpoint>) {
    demand(object->table != nullptr && object->queue != nullptr,
           "an endpoint is bound before it is enabled");
    object->enabled = true;
  }
  return 0;
}

template <class Object>
Object* adopt(Object* object, size_t fclass) {
  static fi_ops operations{.size = sizeof(fi_ops),
                           .close = close_object<Object>,
                           .bind = bind_object<Object>,
                           .control = control_object<Object>};
  object->fid = {fclass, nullptr, &operations};
  return object;
}

/// Takes an operation's memory and context, which are the provider's until it completes.
Operation take(const Endpoint& endpoint, const void* start, size_t length, void* descriptor,
               uint64_t access, void* context) {
  const Kind& kind = *endpoint.domain->kind;
  demand(endpoint.enabled, "an endpoint is enabled before it is used");
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): what is sent is only read.
  const Memory local(static_cast<std::byte*>(const_cast<void*>(start)), length);
  const auto* registration = static_cast<const Registration*>(descriptor);
  demand(registration != nullptr || (kind.mr_mode & FI_MR_LOCAL) == 0,
         "local memory has a descriptor");
  demand(registration == nullptr ||
             (registration->enabled && registration->domain == endpoint.domain &&
              (registration->access & access) != 0 &&
              contains(registration->memory, local.data(), length)),
         "a descriptor is the domain's, and covers the memory and its use");
  if (kind.mode != 0)
    std::memset(context, 0xEE, kind.mode == FI_CONTEXT2 ? sizeof(fi_context2) : sizeof(fi_context));
  if (access != FI_SEND) std::ranges::fill(local, std::byte{0xEE});
  return {context, local};
}

ssize_t transmit(Endpoint& endpoint, fi_addr_t peer, Operation operation) {
  demand(peer < endpoint.table->names.size() && endpoint.table->names[peer] != 0,
         "a peer is in the table");
  if (endpoint.domain->kind->health == Health::kNeverConnects ||
      endpoint.transmits.size() == kMaxTransmits)
    return -FI_EAGAIN;
  operation.peer = endpoint.table->names[peer];
  endpoint.transmits.push_back(operation);
  return 0;
}

int carry_out_read(const Endpoint& peer, const Operation& read) {
  const auto found = world().registrations.find(read.key);
  if (found == world().registrations.end()) return FI_EKEYREJECTED;
  const Registration& source = *found->second;
  const auto base = (peer.domain->kind->mr_mode & FI_MR_VIRT_ADDR) != 0
                        ? reinterpret_cast<uint64_t>(source.memory.data())
                        : 0;
  const uint64_t offset = read.address - base;
  if (source.domain != peer.domain || (source.access & FI_REMOTE_READ) == 0 ||
      offset > source.memory.size() || read.local.size() > source.memory.size() - offset) {
    return FI_EACCES;
  }
  std::memcpy(read.local.data(), &source.memory[offset], read.local.size());
  return 0;
}

/// FI_EAGAIN if it must wait.
int carry_out(const Endpoint& self, const Operation& operation) {
  const auto found = world().endpoints.find(operation.peer);
  if (found == world().endpoints.end() || found->second->domain->kind != self.domain->kind ||
      self.domain->kind->health == Health::kFailsAll) {
    return FI_EHOSTUNREACH;
  }
  Endpoint& peer = *found->second;
  if (operation.is_read) return carry_out_read(peer, operation);
  if (peer.receives.empty()) return FI_EAGAIN;
  const Operation receive = peer.receives.front();
  peer.receives.pop_front();
  demand(operation.local.size() <= receive.local.size(), "a message fits its receiver");
  std::memcpy(receive.local.data(), operation.local.data(), operation.local.size());
  peer.queue->entries.push_back({.op_context = receive.context, .len = operation.local.size()});
  return 0;
}

ssize_t read_queue(fid_cq* id, void* into, size_t room) {
  Queue& queue = *static_cast<Queue*>(id);
  for (auto& transmits = queue.endpoint->transmits; !transmits.empty(); transmits.pop_back()) {
    const int error = carry_out(*queue.endpoint, transmits.back());
    if (error == FI_EAGAIN) break;
    queue.entries.push_back({.op_context = transmits.back().context, .err = error});
  }
  size_t count = 0;
  for (; count < room && !queue.entries.empty() && queue.entries.front().err == 0;
       queue.entries.pop_front())
    static_cast<fi_cq_msg_entry*>(into)[count++] = {queue.entries.front().op_context, 0,
                                                    queue.entries.front().len};
  if (count != 0) return static_cast<ssize_t>(count);
  return queue.entries.empty() ? -FI_EAGAIN : -FI_EAVAIL;
}

int open_queue(fid_domain* domain, fi_cq_attr* wanted, fid_cq** opened, void* /*context*/) {
  if (wanted->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  demand(wanted->format == FI_CQ_FORMAT_MSG, "completions are of messages");
  static fi_ops_cq operations{
      .size = sizeof(fi_ops_cq),
      .read = read_queue,
      .readerr = [](fid_cq* id, fi_cq_err_entry* into, uint64_t) -> ssize_t {
        auto& entries = static_cast<Queue*>(id)->entries;
        *into = entries.front();
        entries.pop_front();
        return 1;
      }};
  (*opened = adopt(new Queue(domain), FI_CLASS_CQ))->ops = &operations;
  return 0;
}

int open_table(fid_domain* domain, fi_av_attr* /*wanted*/, fid_av** opened, void* /*context*/) {
  static fi_ops_av operations{
      .size = sizeof(fi_ops_av),
      .insert =
          [](fid_av* id, const void* name, size_t, fi_addr_t* index, uint64_t, void*) {
            auto& names = static_cast<Table*>(id)->names;
            *index = names.size();
            std::memcpy(&names.emplace_back(), name, sizeof(uint64_t));
            return 1;
          },
      .remove =
          // NOLINTNEXTLINE(readability-non-const-parameter): libfabric fixes the signature.
      [](fid_av* id, fi_addr_t* index, size_t, uint64_t) {
        static_cast<Table*>(id)->names.at(*index) = 0;
        return 0;
      }};
  (*opened = adopt(new Table(domain), FI_CLASS_AV))->ops = &operations;
  return 0;
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** opened, void* /*context*/) {
  static fi_ops_cm names{
      .size = sizeof(fi_ops_cm), .getname = [](fid* id, void* into, size_t* length) {
        std::memcpy(into, &object_of<Endpoint>(id)->name, *length = sizeof(uint64_t));
        return 0;
      }};
  static fi_ops_msg messages{
      .size = sizeof(fi_ops_msg),
      .recv = [](fid_ep* id, void* into, size_t length, void* descriptor, fi_addr_t,
                 void* context) -> ssize_t {
        auto& self = *static_cast<Endpoint*>(id);
        self.receives.push_back(take(self, into, length, descriptor, FI_RECV, context));
        return 0;
      },
      .send =
          [](fid_ep* id, const void* from, size_t length, void* descriptor, fi_addr_t peer,
             void* context) {
            auto& self = *static_cast<Endpoint*>(id);
            return transmit(self, peer, take(self, from, length, descriptor, FI_SEND, context));
          }};
  static fi_ops_rma reads{
      .size = sizeof(fi_ops_rma),
      .read = [](fid_ep* id, void* into, size_t length, void* descriptor, fi_addr_t peer,
                 uint64_t address, uint64_t key, void* context) {
        auto& self = *static_cast<Endpoint*>(id);
        const Memory local = take(self, into, length, descriptor, FI_READ, context).local;
        return transmit(self, peer, {context, local, 0, true, address, key});
      }};
  Endpoint* endpoint = adopt(new Endpoint(domain), FI_CLASS_EP);
  endpoint->cm = &names;
  endpoint->msg = &messages;
  endpoint->rma = &reads;
  world().endpoints[endpoint->name = ++world().names] = endpoint;
  *opened = endpoint;
  return 0;
}

int register_memory(fid* domain, const void* start, size_t length, uint64_t access,
                    uint64_t /*offset*/, uint64_t /*key*/, uint64_t /*flags*/, fid_mr** opened,
                    void* /*context*/) {
  auto* registration = adopt(new Registration(object_of<Domain>(domain)), FI_CLASS_MR);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): libfabric's signature has it so.
  registration->memory = {static_cast<std::byte*>(const_cast<void*>(start)), length};
  // It must all be there, and hardware would pin it.
  for (size_t at = 0; at < length; at += 4096)
    *static_cast<volatile std::byte*>(&registration->memory[at]) = {};
  registration->access = access;
  registration->mem_desc = registration;
  registration->key = FI_KEY_NOTAVAIL;
  if ((registration->domain->kind->mr_mode & FI_MR_ENDPOINT) == 0) publish(*registration);
  *opened = registration;
  return 0;
}

int open_domain(fid_fabric* /*fabric*/, fi_info* info, fid_domain** opened, void* /*context*/) {
  static fi_ops_domain operations{.size = sizeof(fi_ops_domain),
                                  .av_open = open_table,
                                  .cq_open = open_queue,
                                  .endpoint = open_endpoint};
  static fi_ops_mr memory{.size = sizeof(fi_ops_mr), .reg = register_memory};
  Domain* domain = adopt(new Domain{}, FI_CLASS_DOMAIN);
  domain->kind = std::ranges::find(kKinds, info->domain_attr->name, &Kind::name);
  domain->ops = &operations;
  domain->mr = &memory;
  *opened = domain;
  return 0;
}

int open_fabric(fi_fabric_attr* /*wanted*/, fid_fabric** opened, void* /*context*/) {
  static fi_ops_fabric operations{.size = sizeof(fi_ops_fabric), .domain = open_domain};
  (*opened = adopt(new fid_fabric{}, FI_CLASS_FABRIC))->ops = &operations;
  return 0;
}

/// A domain is offered only to those who say that they can meet its demands.
int get_info(uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
             uint64_t /*flags*/, const fi_info* hints, fi_info** found) {
  *found = nullptr;
  if (hints == nullptr || hints->ep_attr->type != FI_EP_RDM) return -FI_ENODATA;
  const fi_domain_attr& wanted = *hints->domain_attr;
  for (const Kind& kind : kKinds) {
    if ((wanted.name != nullptr && wanted.name != kind.name) ||
        (kind.mr_mode & ~wanted.mr_mode) != 0 || (kind.mode & ~hints->mode) != 0)
      continue;
    fi_info* info = fi_allocinfo();
    info->caps = hints->caps;
    info->mode = kind.mode;
    info->domain_attr->name =
        ::strdup(kind.name.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
    info->domain_attr->mr_mode = kind.mr_mode;
    info->domain_attr->mr_key_size = sizeof(uint64_t);
    info->fabric_attr->name = ::strdup("strict");
    info->next = std::exchange(*found, info);
  }
  return *found != nullptr ? 0 : -FI_ENODATA;
}

}  // namespace

extern "C" fi_provider* fi_prov_ini() {
  static fi_provider provider{.version = 1,
                              .fi_version = FI_VERSION(1, 17),
                              .name = "strict",
                              .getinfo = get_info,
                              .fabric = open_fabric};
  return &provider;
}
