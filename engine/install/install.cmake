# What `cmake --install` and CPack put where. An installed tree can be moved.
include(CMakePackageConfigHelpers)

set(FINLUA_MODULE_DIR ${CMAKE_INSTALL_LIBDIR}/lua/5.4 CACHE STRING "Where finlua.so goes")
set(data ${CMAKE_INSTALL_DATADIR})

install(TARGETS finlua_cli)

# Under this name the program is a kubectl plugin.
file(CREATE_LINK finlua ${PROJECT_BINARY_DIR}/kubectl-finlua SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/kubectl-finlua TYPE BIN)
install(TARGETS finlua_shared finlua_static EXPORT finlua INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS finlua_module DESTINATION ${FINLUA_MODULE_DIR})
install(DIRECTORY engine/include/finlua TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

# These are for reading and for editors. The engine has its own copies compiled in.
install(DIRECTORY scripts DESTINATION ${data}/finlua)
install(DIRECTORY bindings/lua/finlua DESTINATION ${data}/finlua/annotations)
install(DIRECTORY scripts DESTINATION ${data}/finlua/annotations/finlua)

install(EXPORT finlua NAMESPACE finlua:: FILE finluaConfig.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/finlua)
write_basic_package_version_file(finluaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/finluaConfigVersion.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/finlua)

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN finlua_libraries_with_lua " " pc_private)
configure_file(engine/install/finlua.pc.in finlua.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/finlua.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The man page and the completions are written from the program's own tables of options.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_executable(finlua_manual engine/cli/manual/manual.c)
  target_link_libraries(finlua_manual PRIVATE finlua_commands finlua_static)
  set(manuals "")
  foreach(
    row
    "man;finlua.1;${CMAKE_INSTALL_MANDIR}/man1"
    "bash;finlua;${data}/bash-completion/completions"
    "zsh;_finlua;${data}/zsh/site-functions"
    "fish;finlua.fish;${data}/fish/vendor_completions.d")
    list(POP_FRONT row format name folder)
    add_custom_command(OUTPUT manual.${format} COMMAND finlua_manual ${format} > manual.${format}
                       DEPENDS finlua_manual)
    list(APPEND manuals manual.${format})
    install(FILES ${PROJECT_BINARY_DIR}/manual.${format} DESTINATION ${folder} RENAME ${name})
  endforeach()
  add_custom_target(finlua_manuals ALL DEPENDS ${manuals})
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The finlua project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION admin)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  include(CPack)
endif()
