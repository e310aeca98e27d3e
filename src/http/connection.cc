#include "http/connection.h"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <optional>

#include "http/cors.h"
#include "http/request_log.h"

namespace tandem {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using boost::system::error_code;

constexpr std::size_t kMaxHeaderBytes = 32 << 10;
constexpr std::size_t kSmallBodyBytes = 64 << 10;
constexpr std::size_t kReadBytes = 16 << 10;
constexpr std::size_t kMaxPipelinedBytes = 256 << 10;
constexpr std::chrono::seconds kLingerTime{5};
constexpr std::string_view kEveryReplysStart = "HTTP/1.1 ";
constexpr std::chrono::milliseconds kProbePause{50};
constexpr std::string_view kLeft = "the client has left";

void append_header(std::string& head, std::string_view name, std::string_view value) {
  head.append(name).append(": ");
  // A line break would let the value add headers of its own.
  for (const unsigned char byte : value) head += byte < ' ' || byte == 0x7f ? ' ' : byte;
  head += "\r\n";
}

// A read is always pending, even while a reply is made: that is how a client's leaving is noticed.
// Once the input has ended, a wait for errors takes its place.
// Writes go straight to the socket, and wait only when it is full.
class HttpConnection final : public Connection,
                             public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(Socket socket, ServerState& server)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        silence_timer_(socket_.get_executor()),
        server_(server) {}

  void start() {
    error_code error;
    error = socket_.set_option(asio::ip::tcp::no_delay(true), error);
    error = socket_.non_blocking(true, error);
    if (error) return;
    if (server_.options.tls) tls_ = server_.options.tls->open_session();
    server_.connections.insert(shared_from_this());
    await_request();
    read();
  }

  void respond(const HttpResponse& response) override {
    if (phase_ == Phase::kStreaming) return close(response.reason);
    log_->set_reason(response.reason);
    append_status(response.status, response.headers);
    append_header(output_, "Content-Type", response.content_type);
    append_header(output_, "Content-Length", std::to_string(response.body.size()));
    output_ += "\r\n";
    if (!head_only_) output_ += response.body;
    end_reply();
  }

  void begin_events(const StreamHead& head) override {
    phase_ = Phase::kStreaming;
    keep_alive_ = keep_alive_ && http_1_1_;  // without chunks, only closing can end the stream
    filler_ = head.filler;
    append_status(200, head.headers);
    append_header(output_, "Content-Type", head.content_type);
    append_header(output_, "Cache-Control", "no-cache");
    append_header(output_, "X-Accel-Buffering", "no");  // for nginx
    if (http_1_1_) append_header(output_, "Transfer-Encoding", "chunked");
    output_ += "\r\n";
    last_event_ = Timer::clock_type::now();
    await_silence();
    flush();
  }

  void send_events(std::string_view events, bool last) override {
    last_event_ = Timer::clock_type::now();
    if (output_.size() - sent_ > server_.options.max_unsent_bytes)
      return close("the client has fallen too far behind its stream");
    if (!http_1_1_) {
      output_ += events;
    } else if (!events.empty()) {
      output_.append(fmt::format("{:x}\r\n", events.size())).append(events).append("\r\n");
    }
    if (!last) return flush();
    if (http_1_1_) output_ += "0\r\n\r\n";
    end_reply();
  }

  void fail_reply(int status, std::string_view message) override {
    if (!exchange_) return;
    // Whatever still works on the reply has to stop, as if the client had left.
    std::exchange(exchange_, nullptr)->detach(true);
    respond(server_.router.error(path_, status, message));
  }

  bool busy() const override { return phase_ >= Phase::kBody && phase_ <= Phase::kReplied; }

  void close(std::string_view reason) override {
    if (phase_ == Phase::kClosed) return;
    if (phase_ == Phase::kBody) take_request();  // for its line in the log
    if (log_) log_->set_reason(reason);
    log_.reset();
    server_.unread.forget(*this);
    error_code ignored;
    // Only between replies, since a goodbye says that nothing was cut short.
    if (tls_ && phase_ == Phase::kIdle && output_.empty()) {
      tls_->encrypt(output_, 0, true);
      socket_.write_some(asio::buffer(output_), ignored);
    }
    phase_ = Phase::kClosed;
    count_body(0);
    // The pending read keeps this object alive until the callers have returned.
    ignored = socket_.close(ignored);
    timer_.cancel();
    silence_timer_.cancel();
    if (exchange_) std::exchange(exchange_, nullptr)->detach(true);
    server_.connections.erase(shared_from_this());
  }

 private:
  enum class Phase { kIdle, kHeaders, kBody, kHandling, kStreaming, kReplied, kLingering, kClosed };

  bool is_parsing() const { return phase_ <= Phase::kBody; }

  void await_request() {
    phase_ = Phase::kIdle;
    head_only_ = false;
    drops_body_ = false;
    header_bytes_ = 0;
    cors_headers_.clear();
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(server_.options.max_body_bytes);
    set_timeout(server_.options.idle_timeout);
    parse();
    if (input_ended_) probe_client();
  }

  void read() {
    socket_.async_read_some(asio::buffer(block_),
                            [self = shared_from_this()](error_code error, std::size_t size) {
                              if (error == asio::error::eof && self->phase_ != Phase::kClosed)
                                return self->end_input();
                              if (error || self->phase_ == Phase::kClosed)
                                return self->close(kLeft);
                              const std::string_view bytes(self->block_.data(), size);
                              self->tls_ ? self->take_records(bytes) : self->take_input(bytes);
                              if (self->phase_ != Phase::kClosed && !self->input_ended_)
                                self->read();
                            });
  }

  void take_records(std::string_view records) {
    std::string plain;
    const TlsSession::State state = tls_->decrypt(records, plain);
    if (state == TlsSession::State::kPlainHttp) {
      tls_.reset();
      return refuse(400, "this port speaks TLS. Use https://");
    }
    if (tls_->has_output() && phase_ != Phase::kLingering) flush();
    if (state == TlsSession::State::kFailed) {
      log_info("a client's TLS has failed: {}", tls_->failure());
      return close("the client's TLS has failed");
    }
    // A client that reads nothing could ask for new keys without end.
    if (is_parsing() && output_.size() - sent_ > kMaxPipelinedBytes) return close(kLeft);
    if (!plain.empty() && phase_ != Phase::kClosed) take_input(plain);
    if (state == TlsSession::State::kClosedByClient && phase_ != Phase::kClosed) end_input();
  }

  // The client has left, or has only shut down its sending side and waits for the reply.
  void end_input() {
    input_ended_ = true;
    socket_.async_wait(Socket::wait_error,
                       [self = shared_from_this()](error_code) { self->close(kLeft); });
    // For a client that leaves after the probes have run out.
    constexpr int kOn = 1;
    constexpr int kIdleSeconds = 10;
    ::setsockopt(socket_.native_handle(), SOL_SOCKET, SO_KEEPALIVE, &kOn, sizeof kOn);
    ::setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_KEEPIDLE, &kIdleSeconds,
                 sizeof kIdleSeconds);
    probe_client();
  }

  // Only writing tells the two apart, since a closed socket answers with a reset. So the bytes that
  // any reply starts with go ahead of it, one at a time and ever further apart.
  void probe_client() {
    if (phase_ == Phase::kStreaming) return send_events(":\n\n", false);
    if (is_parsing() || phase_ == Phase::kLingering) return close(kLeft);
    if (phase_ != Phase::kHandling || sent_ahead_ == kEveryReplysStart.size()) return;
    output_ += kEveryReplysStart[sent_ahead_];
    silence_timer_.expires_after(kProbePause * (1 << sent_ahead_++));
    silence_timer_.async_wait([self = shared_from_this()](error_code error) {
      if (!error && self->phase_ == Phase::kHandling) self->probe_client();
    });
    flush();
  }

  void take_input(std::string_view bytes) {
    if (is_parsing()) {
      input_ += bytes;
      if (phase_ == Phase::kBody && !drops_body_) set_timeout(server_.options.idle_timeout);
      parse();
    } else if (keep_alive_ && input_.size() < kMaxPipelinedBytes) {
      input_ += bytes;
    } else {
      keep_alive_ = false;  // the client sends these requests again on a new connection
    }
  }

  void parse() {
    while (is_parsing() && !input_.empty()) {
      if (phase_ == Phase::kIdle) {
        // Some clients end a body with a line break of their own (RFC 9112, section 2.2).
        if (input_.erase(0, input_.find_first_not_of("\r\n")).empty()) return;
        phase_ = Phase::kHeaders;
        set_timeout(server_.options.header_timeout);
      }
      error_code error;
      const std::size_t used = parser_->put(asio::buffer(input_), error);
      input_.erase(0, used);
      if (phase_ == Phase::kHeaders) header_bytes_ += used;
      if (error == beast::http::error::need_more) {
        // Beast's own limit leaves out chunk headers and trailers.
        if (input_.size() + header_bytes_ <= kMaxHeaderBytes) return;
        error = beast::http::error::header_limit;
      }
      if (error) return refuse_for(error);
      if (drops_body_) std::string().swap(parser_->get().body());
      if (!count_body(parser_->get().body().size())) {
        return refuse(429, "too many large requests are open. Try again", {{"Retry-After", "1"}});
      }
      if (parser_->is_done()) return dispatch();
      if (phase_ == Phase::kHeaders && parser_->is_header_done()) await_body();
    }
  }

  // Returns false if the server has no room for a body of this size.
  bool count_body(std::size_t size) {
    const std::size_t counted = size > kSmallBodyBytes ? size : 0;
    server_.large_body_bytes += counted - std::exchange(counted_body_bytes_, counted);
    return counted == 0 || server_.large_body_bytes <=
                               server_.options.max_large_bodies * server_.options.max_body_bytes;
  }

  void await_body() {
    phase_ = Phase::kBody;
    const HttpRequest head = request_head();
    drops_body_ =
        objection_to(head) || (server_.options.wants_body && !server_.options.wants_body(head));
    if (!drops_body_) set_timeout(server_.options.idle_timeout);
    const auto& message = parser_->get();
    if (message.version() >= 11 && beast::iequals(message["Expect"], "100-continue")) {
      output_ += "HTTP/1.1 100 Continue\r\n\r\n";
      flush();
    }
  }

  std::optional<std::string> objection_to(const HttpRequest& request) const {
    return server_.guard ? server_.guard->objection(request) : std::nullopt;
  }

  HttpRequest request_head() const {
    const auto& message = parser_->get();
    const std::string target(message.target());
    HttpRequest request{.method = std::string(message.method_string()),
                        .path = path_of_target(target)};
    if (const auto authority = authority_of_target(target); !authority.empty()) {
      request.headers.emplace_back("Host", authority);
    }
    for (const auto& field : message) {
      request.headers.emplace_back(field.name_string(), field.value());
    }
    return request;
  }

  // What has been parsed so far.
  HttpRequest take_request() {
    HttpRequest request = request_head();
    request.body = std::move(parser_->get().body());
    request.log = log_ = std::make_shared<RequestLog>(
        request.method, request.path, request.header("X-Request-Id"), server_.request_ids());
    path_ = request.path;
    cors_headers_ = cors_headers(request, server_.options.cors_origins);
    return request;
  }

  void dispatch() {
    HttpRequest request = take_request();
    keep_alive_ = parser_->get().keep_alive();
    http_1_1_ = parser_->get().version() >= 11;
    head_only_ = request.method == "HEAD";
    phase_ = Phase::kHandling;
    clear_timeout();
    exchange_ = std::make_shared<ConnectionExchange>(*this, server_.dispatcher);
    if (const auto objection = objection_to(request)) {
      return exchange_->respond(server_.router.error(path_, 403, *objection));
    }
    if (!cors_headers_.empty() && is_preflight(request)) {
      return exchange_->respond({.content_type = "text/plain"});
    }
    server_.router.dispatch(std::move(request), exchange_);
  }

  void refuse_for(error_code error) {
    if (error == beast::http::error::body_limit) {
      refuse(413, fmt::format("the request's body is over the limit of {} bytes",
                              server_.options.max_body_bytes));
    } else if (error == beast::http::error::header_limit) {
      refuse(431,
             fmt::format("the request's headers are over the limit of {} bytes", kMaxHeaderBytes));
    } else {
      refuse(400, "the request is not valid HTTP: " + error.message());
    }
  }

  void refuse(int status, std::string_view message, HttpHeaders headers = {}) {
    keep_alive_ = false;
    HttpResponse response = server_.router.error(take_request().path, status, message);
    response.headers = std::move(headers);
    respond(response);
  }

  void append_status(int status, const HttpHeaders& headers) {
    keep_alive_ = keep_alive_ && !server_.draining;
    const auto reason = beast::http::obsolete_reason(beast::http::int_to_status(status));
    log_->set_status(status);
    if (status == 200 && std::ranges::count(server_.options.quiet_paths, path_) > 0) log_->mute();
    if (status >= 400) log_->set_reason(std::string(reason));
    output_ += kEveryReplysStart.substr(std::exchange(sent_ahead_, 0));
    output_ += fmt::format("{} {}\r\n", status, std::string(reason));
    append_header(output_, "X-Request-Id", log_->id());
    if (!keep_alive_ || !http_1_1_) {
      append_header(output_, "Connection", keep_alive_ ? "keep-alive" : "close");
    }
    for (const auto& [name, value] : headers) append_header(output_, name, value);
    for (const auto& [name, value] : cors_headers_) append_header(output_, name, value);
  }

  // Set from the last event only when it fires, so that a flowing stream costs no timer calls.
  void await_silence() {
    silence_timer_.expires_at(last_event_ + server_.options.keep_alive_interval);
    silence_timer_.async_wait([self = shared_from_this()](error_code error) {
      if (error || self->phase_ != Phase::kStreaming) return;
      const auto silence = Timer::clock_type::now() - self->last_event_;
      if (silence >= self->server_.options.keep_alive_interval) {
        self->send_events(self->filler_, false);
        if (self->exchange_) self->exchange_->report_silence();
      }
      if (self->phase_ == Phase::kStreaming) self->await_silence();
    });
  }

  void end_reply() {
    phase_ = Phase::kReplied;
    count_body(0);
    silence_timer_.cancel();
    if (exchange_) std::exchange(exchange_, nullptr)->detach(false);
    flush();
  }

  void flush() {
    if (tls_) tls_->encrypt(output_, encrypted_, phase_ == Phase::kReplied && !keep_alive_);
    encrypted_ = output_.size();
    if (awaiting_room_) return server_.unread.hold(*this, output_.size());
    while (sent_ < output_.size()) {
      error_code error;
      sent_ += socket_.write_some(asio::buffer(output_) + sent_, error);
      if (error == asio::error::would_block) return await_room();
      if (error) return close(kLeft);
    }
    sent_ = encrypted_ = 0;
    output_.clear();
    if (phase_ == Phase::kReplied || output_.capacity() > kSmallBodyBytes) output_.shrink_to_fit();
    if (phase_ != Phase::kReplied) return;
    log_.reset();
    if (keep_alive_) return await_request();
    linger();
  }

  void await_room() {
    if (sent_ > output_.size() / 2) output_.erase(0, std::exchange(sent_, 0)).shrink_to_fit();
    encrypted_ = output_.size();
    awaiting_room_ = true;
    server_.unread.hold(*this, output_.size());
    set_timeout(server_.options.idle_timeout);
    socket_.async_wait(Socket::wait_write, [self = shared_from_this()](error_code error) {
      if (error || self->phase_ == Phase::kClosed) return self->close(kLeft);
      self->awaiting_room_ = false;
      self->server_.unread.forget(*self);
      if (!self->is_parsing()) self->clear_timeout();
      self->flush();
    });
  }

  // Closing with unread input would reset the connection, and the client could lose the reply.
  void linger() {
    if (input_ended_) return close(kLeft);
    phase_ = Phase::kLingering;
    parser_.reset();
    error_code ignored;
    ignored = socket_.shutdown(Socket::shutdown_send, ignored);
    set_timeout(kLingerTime);
  }

  void set_timeout(std::chrono::milliseconds timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      // The timer may have been set anew after it fired.
      if (!error && self->timer_.expiry() <= Timer::clock_type::now()) self->time_out();
    });
  }

  void clear_timeout() { timer_.expires_at(Timer::time_point::max()); }

  void time_out() {
    if (is_parsing() && phase_ != Phase::kIdle && !awaiting_room_) {
      refuse(408, "the request took too long to arrive");
    } else {
      close("the client has stopped reading");
    }
  }

  Socket socket_;
  Timer timer_;
  Timer silence_timer_;
  ServerState& server_;
  std::optional<TlsSession> tls_;
  Phase phase_ = Phase::kIdle;

  std::array<char, kReadBytes> block_;
  std::string input_;  // read, but not yet parsed
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  std::size_t header_bytes_ = 0;
  std::size_t counted_body_bytes_ = 0;
  bool drops_body_ = false;
  bool input_ended_ = false;

  std::shared_ptr<ConnectionExchange> exchange_;
  std::shared_ptr<RequestLog> log_;  // from a request's arrival until its reply is sent
  std::string path_;
  HttpHeaders cors_headers_;
  Timer::time_point last_event_;
  std::string filler_;
  bool keep_alive_ = false;
  bool http_1_1_ = true;
  bool head_only_ = false;

  std::string output_;
  std::size_t encrypted_ = 0;  // under TLS, the bytes of output_ that are ready to be sent
  std::size_t sent_ = 0;
  std::size_t sent_ahead_ = 0;  // of kEveryReplysStart
  bool awaiting_room_ = false;
};

}  // namespace

void start_connection(Socket socket, ServerState& server) {
  std::make_shared<HttpConnection>(std::move(socket), server)->start();
}

}  // namespace tandem
