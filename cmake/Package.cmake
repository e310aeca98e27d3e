include(GNUInstallDirs)

# The programs and their libraries find each other in one folder.
set(programs ${CMAKE_INSTALL_LIBEXECDIR}/tandem)
foreach(target IN ITEMS tandem tandem-rank tandem-launch tandem-grpc tandem-cuda)
  if(TARGET ${target})
    install(TARGETS ${target} DESTINATION ${programs})
  endif()
endforeach()
install(DIRECTORY src/trainer src/verifier DESTINATION ${programs}
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
file(RELATIVE_PATH link /${CMAKE_INSTALL_BINDIR} /${programs}/tandem)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${link} ${PROJECT_BINARY_DIR}/link/tandem SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/link/ TYPE BIN)

# The program writes these from its flags, as it is installed.
function(tandem_install_output path)
  install(CODE "
    set(file \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/${path}\")
    get_filename_component(folder \"\${file}\" DIRECTORY)
    file(MAKE_DIRECTORY \"\${folder}\")
    execute_process(COMMAND \"$<TARGET_FILE:tandem>\" ${ARGN} OUTPUT_FILE \"\${file}\"
                    COMMAND_ERROR_IS_FATAL ANY)")
endfunction()
if(NOT CMAKE_CROSSCOMPILING)
  tandem_install_output(man/man1/tandem.1 man)
  tandem_install_output(bash-completion/completions/tandem "completions bash")
  tandem_install_output(zsh/vendor-completions/_tandem "completions zsh")
  tandem_install_output(fish/vendor_completions.d/tandem.fish "completions fish")
endif()

install(FILES packaging/grafana-dashboard.json packaging/kubernetes.yaml TYPE DOC)
install(FILES README.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES ${TANDEM_XGRAMMAR}/LICENSE ${TANDEM_XGRAMMAR}/NOTICE ${TANDEM_XGRAMMAR}/LICENSE.picojson
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses/xgrammar)

if(TANDEM_BACKPORTS)
  install(DIRECTORY ${TANDEM_BACKPORTS}/licenses TYPE DOC)
endif()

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
set(CPACK_PACKAGE_DESCRIPTION "Serves language models over OpenAI's, Anthropic's, Ollama's and TGI's APIs,\non one machine or several.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, ca-certificates, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(name IN ITEMS conffiles postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/${name})
endforeach()
include(CPack)
