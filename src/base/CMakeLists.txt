tandem_room(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
            PRIVATE OpenSSL::Crypto PkgConfig::hwloc spdlog::spdlog)
target_compile_definitions(tandem_base PUBLIC TANDEM_VERSION="${PROJECT_VERSION}")
