# The programs in tests/native/, which `make test` builds as the target native_tests.

function(lazuli_native_test name)
  add_executable(${name} EXCLUDE_FROM_ALL tests/native/${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES LINK_LIBRARY_OVERRIDE_lazuli_ops WHOLE_ARCHIVE)
  add_dependencies(native_tests ${name})
endfunction()

lazuli_native_test(bind_plan lazuli_plan_export)
lazuli_native_test(threaded_cache lazuli_engine lazuli_cpu)
# With every object of the runtime, so that the link fails if one needs the compiler.
lazuli_native_test(threaded_runtime $<LINK_LIBRARY:WHOLE_ARCHIVE,lazuli_runtime>)
