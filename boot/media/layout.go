package media

import "encoding/binary"

// The offsets are ECMA-119's, El Torito's and those of a PC's first sector.
const (
	sector        = 2048
	primaryVolume = 16 * sector
	bootRecord    = 17 * sector
	bootCodeBytes = 432
)

func numberAt(data []byte, offset int) int { return int(binary.LittleEndian.Uint32(data[offset:])) }

// volumeSize rounds up to whole MiB, as some firmware reads ahead, and takes a short read for a bad disc.
func volumeSize(iso []byte) int {
	return (numberAt(iso, primaryVolume+80)*sector + 1<<20) &^ (1<<20 - 1)
}

// clearDates removes the time of the build from the volume, and from its one folder.
func clearDates(iso []byte) {
	const volumeDates, rootRecord, recordDate = primaryVolume + 813, primaryVolume + 156, 18
	for i := range 4 {
		copy(iso[volumeDates+17*i:], "0000000000000000\x00")
	}
	year2020 := []byte{120, 1, 1, 0, 0, 0, 0}
	copy(iso[rootRecord+recordDate:], year2020)
	for at := numberAt(iso, rootRecord+2) * sector; iso[at] != 0; at += int(iso[at]) {
		copy(iso[at+recordDate:], year2020)
	}
}

// makeHybrid gives the image a first sector, so that it also boots as a disk. mbr is ISOLINUX's code
// for that, or nil if the image has nothing for BIOS.
func makeHybrid(iso, mbr []byte) {
	const firstEntry, secondEntry, partitionTable, blocks = 0x28, 0x68, 446, sector / 512
	catalogue := numberAt(iso, bootRecord+71) * sector
	efi := numberAt(iso, catalogue+firstEntry)
	if mbr != nil {
		copy(iso, mbr)
		binary.LittleEndian.PutUint64(iso[bootCodeBytes:], uint64(efi*blocks)) // the first entry is then ISOLINUX
		efi = numberAt(iso, catalogue+secondEntry)
	}
	// One active EFI partition, whose cylinders, heads and sectors say to go by the blocks.
	partition := []byte{0x80, 0xfe, 0xff, 0xff, 0xef, 0xfe, 0xff, 0xff}
	partition = binary.LittleEndian.AppendUint32(partition, uint32(efi*blocks))
	copy(iso[partitionTable:], binary.LittleEndian.AppendUint32(partition, efiBytes/512))
	copy(iso[510:], "\x55\xaa")
}
