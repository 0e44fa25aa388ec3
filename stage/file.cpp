#include "stage/file.hpp"

namespace cistern::stage {

Async<> sync_and_close(File& file) {
  const Status synced = co_await file.sync();
  const Status closed = co_await file.close();
  co_return synced ? closed : synced;
}

}  // namespace cistern::stage
