# Writes FILES into OUTPUT as the entries of a C++ table, with a digest of them all.

foreach(path ${FILES})
  file(READ ${path} text)
  get_filename_component(name ${path} NAME)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
string(SHA256 digest "${entries}")
string(SUBSTRING ${digest} 0 12 digest)
file(WRITE ${OUTPUT} "constexpr const char* kDigest = \"${digest}\";
constexpr auto kFiles = std::to_array<NamedText>({\n${entries}});\n")
