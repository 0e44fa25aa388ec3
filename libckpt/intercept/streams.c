#include "libckpt/intercept/streams.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libckpt/intercept/transfer.h"

/// The number of pointers in glibc's struct _IO_jump_t, which is part of its ABI.
enum { kTableEntries = 21 };

typedef ssize_t StreamCall(FILE* stream, void* bytes, ssize_t length);

static StreamCall* glibc_read;
static StreamCall* glibc_write;

static bool try_stream(FILE* stream, bool writes, void* bytes, ssize_t length, ssize_t* result) {
  const struct iovec part = {bytes, (size_t)length};
  return try_transfer(&(struct Transfer){stream->_fileno, writes, &part, 1, kOwnOffset}, result);
}

static ssize_t read_stream(FILE* stream, void* bytes, ssize_t length) {
  ssize_t result = 0;
  return try_stream(stream, false, bytes, length, &result) ? result
                                                           : glibc_read(stream, bytes, length);
}

/// A stream expects all bytes to be written, and its own idea of the offset to follow. glibc's
/// function gets whatever is left, and so also notes any error in the stream.
static ssize_t write_stream(FILE* stream, void* bytes, ssize_t length) {
  ssize_t done = 0;
  if (!try_stream(stream, true, bytes, length, &done) || done < 0) done = 0;
  if (stream->_offset >= 0) stream->_offset += done;
  return done == length ? done : done + glibc_write(stream, (char*)bytes + done, length - done);
}

static uintptr_t page_of(uintptr_t address) {
  return address - (address % (uintptr_t)sysconf(_SC_PAGESIZE));
}

/// Returns 1 if `address` is in a part of the object that the loader has made read-only. The loader
/// leaves a partial last page writable.
static int is_read_only(struct dl_phdr_info* object, size_t size, void* address) {
  (void)size;
  for (const ElfW(Phdr)* part = object->dlpi_phdr; part < &object->dlpi_phdr[object->dlpi_phnum];
       ++part) {
    const uintptr_t start = object->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_GNU_RELRO && (uintptr_t)address >= start &&
        (uintptr_t)address < page_of(start + part->p_memsz))
      return 1;
  }
  return 0;
}

static void replace(const char* table_name, StreamCall* original, StreamCall* replacement) {
  StreamCall** table = (StreamCall**)dlsym(RTLD_NEXT, table_name);
  for (StreamCall** entry = table; table != NULL && entry < &table[kTableEntries]; ++entry) {
    if (*entry != original) continue;
    void* page = (char*)entry - ((uintptr_t)entry - page_of((uintptr_t)entry));
    if (mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) continue;
    *entry = replacement;
    if (dl_iterate_phdr(is_read_only, (void*)entry) != 0) mprotect(page, 1, PROT_READ);
  }
}

void intercept_streams(void) {
  *(void**)&glibc_read = dlsym(RTLD_NEXT, "_IO_file_read");
  *(void**)&glibc_write = dlsym(RTLD_NEXT, "_IO_file_write");
  if (glibc_read == NULL || glibc_write == NULL) return;
  replace("_IO_file_jumps", glibc_read, read_stream);
  replace("_IO_file_jumps", glibc_write, write_stream);
  replace("_IO_wfile_jumps", glibc_read, read_stream);
  replace("_IO_wfile_jumps", glibc_write, write_stream);
}
