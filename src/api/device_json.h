#pragma once

#include "api/json_writer.h"
#include "engine/device_status.h"

namespace tandem {

// The members `device` and `gpu`, as /info, `plan` and `bench` have them.
inline void write_device(JsonWriter& json, const DeviceStatus& device) {
  json.key("device").string(device.id).key("gpu");
  if (device.layers == 0) return void(json.null());
  json.begin_object().key("name").string(device.name).key("layers").integer(device.layers);
  json.key("layers_with_experts_on_cpu").integer(device.layers_with_host_experts);
  json.key("memory_bytes").integer(device.memory_bytes).end_object();
}

}  // namespace tandem
