tandem_room(api PUBLIC tandem_http tandem_service)

include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg page/*.json)
tandem_embed(tandem_api ${page_files})
