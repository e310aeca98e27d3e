#pragma once

#include <memory>
#include <string>

#include "engine/device_status.h"
#include "engine/step_report.h"
#include "service/request_summary.h"

namespace tandem {

// The Prometheus series: TGI's, and Tandem's own. Any thread may call it, one at a time for
// steps and for what is set.
class Metrics {
 public:
  explicit Metrics(int kv_cache_tokens);
  ~Metrics();

  void add_arrival();
  void add_first_token(double seconds);
  // `tokens` came together, that long after the one before them.
  void add_later_tokens(int tokens, double seconds);
  void add_ending(const RequestSummary& request);
  void add_step(const StepReport& step);
  void set_restarts(int count);
  void set_device(const DeviceStatus& device);

  // In Prometheus's text format.
  std::string text() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace tandem
