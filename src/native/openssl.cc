#include "openssl.h"

#include <dlfcn.h>

namespace millrace::openssl {
namespace {

template <typename Function>
bool find(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

}  // namespace

bool load() {
#define MILLRACE_FIND(name, signature) find(name, #name)&&
  static const bool isLoaded = MILLRACE_OPENSSL_FUNCTIONS(MILLRACE_FIND) OPENSSL_version_major() == 3;
  return isLoaded;
}

}  // namespace millrace::openssl
