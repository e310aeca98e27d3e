include(GNUInstallDirs)

# The three programs find each other in one folder.
set(programs ${CMAKE_INSTALL_LIBEXECDIR}/tandem)
install(TARGETS tandem tandem-rank tandem-launch DESTINATION ${programs})
install(DIRECTORY src/trainer src/verifier DESTINATION ${programs}
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
if(TARGET tandem-cuda)
  install(TARGETS tandem-cuda DESTINATION ${programs})
endif()
file(RELATIVE_PATH link /${CMAKE_INSTALL_BINDIR} /${programs}/tandem)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${link} ${PROJECT_BINARY_DIR}/link/tandem SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/link/ TYPE BIN)

install(FILES README.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES ${TANDEM_XGRAMMAR}/LICENSE ${TANDEM_XGRAMMAR}/NOTICE ${TANDEM_XGRAMMAR}/LICENSE.picojson
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/xgrammar)

# Only the package has the service, since its paths are absolute.
install(FILES packaging/tandem.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES packaging/defaults DESTINATION /etc/default RENAME tandem
        PERMISSIONS OWNER_READ OWNER_WRITE COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Tandem's maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server for CPUs and NVIDIA GPUs")
set(CPACK_PACKAGE_DESCRIPTION "Serves a Hugging Face model over OpenAI's and TGI's APIs, on one machine or several.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, ca-certificates, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(name IN ITEMS conffiles postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/${name})
endforeach()
include(CPack)
