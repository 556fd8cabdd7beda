apiVersion: v2
name: volmedic
description: Monitors a cluster's EBS or Azure disks, and can delete duplicate disks each night
version: 0.3.0
