add_executable(dump_logits dump_logits.cc)
target_link_libraries(dump_logits PRIVATE tandem_model)
add_executable(rope_angles rope_angles.cc)
target_link_libraries(rope_angles PRIVATE tandem_cache)
