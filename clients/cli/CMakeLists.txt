add_subdirectory(terminal)
add_subdirectory(connection)
add_subdirectory(outputs)
add_subdirectory(flags)
add_subdirectory(commands)

zooparity_program(zooparity FOLDER bin SOURCES main.cc DEPS zooparity_commands)
