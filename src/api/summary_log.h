#pragma once

#include <memory>

#include "http/request_log.h"
#include "service/request_record.h"

namespace tandem {

// Adds a request's counts, times and reason for failing to its line in the log, but none of its
// text.
RequestRecord::Observer log_summary_to(std::shared_ptr<RequestLog> log);

}  // namespace tandem
