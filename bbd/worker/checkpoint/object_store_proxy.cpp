#include "bbd/worker/checkpoint/object_store_proxy.hpp"

#include "stage/checkpoint/object_versions.hpp"

namespace cistern::checkpoint {

void ObjectStoreProxy::serve(Service& applications) {
  applications.add(this, &ObjectStoreProxy::list);
  applications.add(this, &ObjectStoreProxy::note_damage);
}

Async<> ObjectStoreProxy::list(const ListStored& request, Caller& caller) {
  if (!request.directory.in_object_store()) co_return fail(EINVAL);
  stage::Tree& tree = backing_.of(request.directory);
  CO_TRY_LET(versions, co_await stage::list_object_versions(tree, request.directory));
  CO_TRY_LET(memory, open_memory("cistern-versions"));
  CO_TRY(write_at(memory.get(), 0, wire::encode(versions)));
  caller.reply_fd = std::move(memory);
  co_return kDone;
}

Async<> ObjectStoreProxy::note_damage(const NoteDamage& request) {
  if (!request.version_directory.in_object_store()) co_return fail(EINVAL);
  const Location path = join_path(request.version_directory, kDamagedName);
  if (request.reason.empty()) co_return co_await backing_.of(path).remove(path);
  co_return co_await stage::put_text(backing_.of(path), path, request.reason);
}

}  // namespace cistern::checkpoint
