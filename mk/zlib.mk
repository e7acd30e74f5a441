# The stored policy is compressed. GLib's development package brings zlib's with it.
PACKAGES += zlib
