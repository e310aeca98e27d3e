#pragma once

#include <memory>
#include <string>

#include "engine/device_status.h"
#include "engine/step_report.h"
#include "service/request_summary.h"

namespace tandem {

// The Prometheus series: TGI's, and Tandem's own. Any thread may call it, one at a time for
// what is set. An engine's series have the label `model`, unless that is empty.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void add_arrival();
  void add_first_token(double seconds);
  // `tokens` came together, that long after the one before them.
  void add_later_tokens(int tokens, double seconds);
  void add_ending(const RequestSummary& request);
  // The result lasts as long as this object.
  StepObserver watch_engine(const std::string& model, int kv_cache_tokens);
  void set_restarts(const std::string& model, int count);
  void set_device(const std::string& model, const DeviceStatus& device);
  void set_loaded(const std::string& model, bool loaded);

  // In Prometheus's text format.
  std::string text() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace tandem
