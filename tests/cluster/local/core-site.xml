<!-- No settings: the local file system, and the local runner. -->
<configuration/>
