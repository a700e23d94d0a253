#pragma once

#include <cstddef>
#include <cstdint>

// The part of OpenSSL 3 that the core uses. Node exports the library, and its functions are looked up at run time, so
// that the addon also loads in a runtime that has none. They are declared here because not every build of Node comes
// with OpenSSL's headers. OpenSSL keeps its ABI within a major version.

// The names are OpenSSL's own, so that the tests can compare these declarations with its headers.
struct bio_method_st;
struct bio_st;
struct evp_pkey_st;
struct ssl_ctx_st;
struct ssl_method_st;
struct ssl_st;
struct x509_st;

namespace millrace::openssl {

using Bio = bio_st;
using BioMethod = bio_method_st;
using Certificate = x509_st;
using Context = ssl_ctx_st;
using Key = evp_pkey_st;
using Ssl = ssl_st;

using PasswordCallback = int(char*, int, int, void*);
using AlpnCallback = int(Ssl*, const uint8_t**, uint8_t*, const uint8_t*, unsigned, void*);

#define MILLRACE_OPENSSL_FUNCTIONS(F)                                                                    \
  F(BIO_clear_flags, void(Bio*, int))                                                                    \
  F(BIO_free, int(Bio*))                                                                                 \
  F(BIO_get_data, void*(Bio*))                                                                           \
  F(BIO_meth_new, BioMethod*(int, const char*))                                                          \
  F(BIO_meth_set_ctrl, int(BioMethod*, long (*)(Bio*, int, long, void*)))                                \
  F(BIO_meth_set_read_ex, int(BioMethod*, int (*)(Bio*, char*, size_t, size_t*)))                        \
  F(BIO_meth_set_write_ex, int(BioMethod*, int (*)(Bio*, const char*, size_t, size_t*)))                 \
  F(BIO_new, Bio*(const BioMethod*))                                                                     \
  F(BIO_new_mem_buf, Bio*(const void*, int))                                                             \
  F(BIO_set_data, void(Bio*, void*))                                                                     \
  F(BIO_set_flags, void(Bio*, int))                                                                      \
  F(BIO_set_init, void(Bio*, int))                                                                       \
  F(ERR_clear_error, void())                                                                             \
  F(ERR_peek_error, unsigned long())                                                                     \
  F(ERR_reason_error_string, const char*(unsigned long))                                                 \
  F(EVP_PKEY_free, void(Key*))                                                                           \
  F(OPENSSL_version_major, unsigned())                                                                   \
  F(PEM_read_bio_PrivateKey, Key*(Bio*, Key**, PasswordCallback*, void*))                                \
  F(PEM_read_bio_X509_AUX, Certificate*(Bio*, Certificate**, PasswordCallback*, void*))                  \
  F(SSL_CTX_ctrl, long(Context*, int, long, void*))                                                      \
  F(SSL_CTX_free, void(Context*))                                                                        \
  F(SSL_CTX_load_verify_file, int(Context*, const char*))                                                \
  F(SSL_CTX_new, Context*(const ssl_method_st*))                                                         \
  F(SSL_CTX_set_alpn_select_cb, void(Context*, AlpnCallback*, void*))                                    \
  F(SSL_CTX_set_cipher_list, int(Context*, const char*))                                                 \
  F(SSL_CTX_set_ciphersuites, int(Context*, const char*))                                                \
  F(SSL_CTX_set_options, uint64_t(Context*, uint64_t))                                                   \
  F(SSL_CTX_use_PrivateKey, int(Context*, Key*))                                                         \
  F(SSL_CTX_use_certificate, int(Context*, Certificate*))                                                \
  F(SSL_free, void(Ssl*))                                                                                \
  F(SSL_get_error, int(const Ssl*, int))                                                                 \
  F(SSL_has_pending, int(const Ssl*))                                                                    \
  F(SSL_is_init_finished, int(const Ssl*))                                                               \
  F(SSL_new, Ssl*(Context*))                                                                             \
  F(SSL_read_ex, int(Ssl*, void*, size_t, size_t*))                                                      \
  F(SSL_rstate_string, const char*(const Ssl*))                                                          \
  F(SSL_select_next_proto, int(uint8_t**, uint8_t*, const uint8_t*, unsigned, const uint8_t*, unsigned)) \
  F(SSL_set_accept_state, void(Ssl*))                                                                    \
  F(SSL_set_bio, void(Ssl*, Bio*, Bio*))                                                                 \
  F(SSL_shutdown, int(Ssl*))                                                                             \
  F(SSL_write_ex, int(Ssl*, const void*, size_t, size_t*))                                               \
  F(TLS_server_method, const ssl_method_st*())                                                           \
  F(X509_free, void(Certificate*))

#define MILLRACE_OPENSSL_CONSTANTS(C)             \
  C(BIO_CTRL_FLUSH, 11)                           \
  C(BIO_FLAGS_READ, 1)                            \
  C(BIO_FLAGS_SHOULD_RETRY, 8)                    \
  C(BIO_TYPE_SOURCE_SINK, 0x400)                  \
  C(OPENSSL_NPN_NEGOTIATED, 1)                    \
  C(SSL_CTRL_CHAIN_CERT, 89)                      \
  C(SSL_CTRL_CLEAR_MODE, 78)                      \
  C(SSL_CTRL_MODE, 33)                            \
  C(SSL_CTRL_SET_GROUPS_LIST, 92)                 \
  C(SSL_CTRL_SET_MAX_PROTO_VERSION, 124)          \
  C(SSL_CTRL_SET_MIN_PROTO_VERSION, 123)          \
  C(SSL_CTRL_SET_SESS_CACHE_MODE, 44)             \
  C(SSL_CTRL_SET_TLSEXT_TICKET_KEYS, 59)          \
  C(SSL_ERROR_WANT_READ, 2)                       \
  C(SSL_ERROR_ZERO_RETURN, 6)                     \
  C(SSL_MODE_AUTO_RETRY, 4)                       \
  C(SSL_MODE_RELEASE_BUFFERS, 0x10)               \
  C(SSL_OP_CIPHER_SERVER_PREFERENCE, 0x0040'0000) \
  C(SSL_OP_NO_RENEGOTIATION, 0x4000'0000)         \
  C(SSL_SESS_CACHE_OFF, 0)                        \
  C(SSL_TLSEXT_ERR_ALERT_FATAL, 2)                \
  C(SSL_TLSEXT_ERR_OK, 0)

template <typename Signature>
using Pointer = Signature*;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define MILLRACE_DECLARE_FUNCTION(name, signature) inline Pointer<signature> name = nullptr;
#define MILLRACE_DECLARE_CONSTANT(name, value) constexpr int name = value;
// NOLINTEND(bugprone-macro-parentheses)
MILLRACE_OPENSSL_FUNCTIONS(MILLRACE_DECLARE_FUNCTION)
MILLRACE_OPENSSL_CONSTANTS(MILLRACE_DECLARE_CONSTANT)

/// Returns whether this process has OpenSSL 3. None of the functions above may be called before it has returned true.
bool load();

}  // namespace millrace::openssl
