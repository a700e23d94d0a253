// Compiles only if the core's declarations of OpenSSL are those of the headers that come with Node.

// The core's constants must be declared before OpenSSL defines macros of the same names.
// clang-format off
#include "openssl.h"
#include <openssl/err.h>
#include <openssl/ssl.h>
// clang-format on

#include <type_traits>

namespace millrace::openssl {

// NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression): the arguments are names and types.
#define CHECK_FUNCTION(name, signature) static_assert(std::is_same_v<decltype(::name), signature>, #name);
MILLRACE_OPENSSL_FUNCTIONS(CHECK_FUNCTION)

}  // namespace millrace::openssl

// Outside the namespace, a name can only be OpenSSL's.
#define CHECK_CONSTANT(name, value) static_assert((name) == (value), #name);
MILLRACE_OPENSSL_CONSTANTS(CHECK_CONSTANT)
// NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression)
